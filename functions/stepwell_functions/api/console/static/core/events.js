// Streams a run's events, each once and in order, and reconnects when the stream is cut.

import { parseJson, path } from "./api.js";
import { announce, isAbort, mayPass, pause, received, request } from "./http.js";
import { attended } from "./presence.js";

const LONGEST_PAUSE_MS = 8000;
const AFFECTS_INBOX = /^decision\./;

/** Yields {id, type, data}. It ends after run.finished, or quietly when `signal` aborts. */
export async function* follow(runId, { after = 0, signal } = {}) {
  const setLost = lossTeller();
  try {
    for (let tries = 0; !signal?.aborted; tries += 1) {
      try {
        await rest(tries, signal);
        const { body } = await connect(runId, after, signal);
        setLost(false);
        for await (const event of eventsIn(body)) {
          [after, tries] = [event.id, 0];
          if (AFFECTS_INBOX.test(event.type)) announce("decisions");
          yield event;
          if (event.type === "run.finished" || signal?.aborted) return;
        }
      } catch (error) {
        if (isAbort(error)) return;
        if (!mayPass(error)) throw error;
        setLost(tries > 0); // The first reconnection is too quick to be worth announcing.
      }
    }
  } finally {
    setLost(false);
  }
}

function lossTeller() {
  let wasLost = false;
  return (isLost) => {
    if (isLost !== wasLost) announce(isLost ? "lost" : "found");
    wasLost = isLost;
  };
}

// Backs off after a stream with no events, which means that the run is waiting
// or the server is down.
async function rest(tries, signal) {
  await pause(Math.min(250 * (2 ** tries - 1), LONGEST_PAUSE_MS), signal);
  if (tries > 1) await attended(signal);
}

function connect(runId, after, signal) {
  const headers = after ? { "Last-Event-ID": String(after) } : {};
  return request("GET", path`runs/${runId}/events`, { headers, signal });
}

async function* eventsIn(body) {
  for await (const frame of frames(body)) {
    const { id, event, data } = fieldsOf(frame);
    if (id) yield { id: Number(id), type: event, data: parseJson(data) };
  }
}

async function* frames(body) {
  const reader = body.pipeThrough(new TextDecoderStream()).getReader();
  try {
    for (let rest = "", read; !(read = await received(reader.read())).done; ) {
      const whole = (rest + read.value).split("\n\n");
      rest = whole.pop();
      yield* whole;
    }
  } finally {
    // Cancelling rejects if the stream broke, which the caller already knows.
    reader.cancel().catch(() => {});
  }
}

// Splits on "\n", because a pattern's ^ and $ would also treat U+2028 as the end of a line.
function fieldsOf(frame) {
  return Object.fromEntries(frame.split("\n").map((line) => line.split(/: (.*)/s)));
}
