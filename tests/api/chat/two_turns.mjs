// Takes two turns through AG-UI's own client, which sends the first turn back with the second.
import { HttpAgent } from "@ag-ui/client";

const [url, Authorization] = process.argv.slice(2);
const agent = new HttpAgent({ url, headers: { Authorization } });
for (const content of ["Report.", "Thanks."]) {
  agent.addMessage({ id: content, role: "user", content });
  await agent.runAgent();
}
console.log(JSON.stringify(agent.messages));
