// Tracks whether the user is active. A forgotten tab must not keep a function
// and the database awake.

const PRESENT_MS = 10 * 60_000;
const signs = new EventTarget();
let seenAt = Date.now();

for (const type of ["pointermove", "pointerdown", "keydown", "wheel", "visibilitychange"]) {
  document.addEventListener(type, notice, { passive: true });
}

export function isAttended() {
  return !document.hidden && Date.now() - seenAt < PRESENT_MS;
}

/** Waits until the user is active. If `signal` aborts first, the promise never resolves. */
export async function attended(signal) {
  while (!isAttended()) {
    await new Promise((go) => signs.addEventListener("seen", go, { once: true, signal }));
  }
}

function notice() {
  seenAt = Date.now();
  signs.dispatchEvent(new Event("seen"));
}
