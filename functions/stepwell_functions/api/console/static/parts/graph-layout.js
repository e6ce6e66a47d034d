// Lays a graph out in rows, so that every edge points down and few of them cross.

const BOX = { width: 168, height: 64 };
const GAP = { x: 16, y: 36 };
const SWEEPS = 8;

/**
 * Accepts any nodes, even from an unfinished edit. Dangling edges and cycles' edges are dropped.
 */
export function layOut(nodes) {
  const boxes = ranked(nodes);
  const rows = [];
  for (const box of boxes) (rows[box.rank] ??= []).push(box);
  const routes = boxes.flatMap((box) => box.parents.map((parent) => route(parent, box, rows)));
  const width = place(untangled(rows));
  boxes.sort((a, b) => a.rank - b.rank || a.x - b.x); // Sort the boxes into reading order.
  return {
    width,
    height: rows.length * (BOX.height + GAP.y) - GAP.y,
    boxes: boxes.map((box) => ({ ...BOX, node: box.node, x: box.x - BOX.width / 2, y: top(box) })),
    edges: routes.map((stops) => ({ to: stops.at(-1).node, path: curve(stops) })),
  };
}

const top = (slot) => slot.rank * (BOX.height + GAP.y);
const mean = (numbers) => numbers.reduce((sum, it) => sum + it, 0) / numbers.length;

/** Each box lies one row below the lowest of those that it comes after. */
function ranked(nodes) {
  const boxes = new Map(
    nodes.map((node) => [node.id, { node, width: BOX.width, above: [], below: [] }]),
  );
  const rank = (box) => {
    if (box.parents) return box.rank;
    box.parents = []; // This marks the box as visited, so that a cycle finds it without a rank.
    const named = [...new Set(box.node.after)].map((id) => boxes.get(id));
    box.parents = named.filter((parent) => parent && rank(parent) !== undefined);
    box.rank = Math.max(-1, ...box.parents.map((parent) => parent.rank)) + 1;
    return box.rank;
  };
  boxes.forEach(rank);
  return [...boxes.values()];
}

/** An edge takes a slot in each row that it passes, so it never runs behind a box. */
function route(from, to, rows) {
  const stops = [from];
  for (let rank = from.rank + 1; rank <= to.rank; rank++) {
    const slot = rank === to.rank ? to : { rank, width: 0, above: [], below: [] };
    if (slot !== to) rows[rank].push(slot);
    stops.at(-1).below.push(slot);
    slot.above.push(stops.at(-1));
    stops.push(slot);
  }
  return stops;
}

/** Visits the rows downwards or upwards, by `turn`, passing the side that has just been visited. */
function sweep(rows, turn, visit) {
  for (const row of turn % 2 ? rows.toReversed() : rows) visit(row, turn % 2 ? "below" : "above");
}

/** Returns the mean position of a slot's neighbours on one side. */
function pull(slot, side) {
  return slot[side].length ? mean(slot[side].map((other) => other.x)) : slot.x;
}

/** Repeatedly sorts each row by its neighbours, and keeps the order with the fewest crossings. */
function untangled(rows) {
  const number = (row) => row.forEach((slot, index) => (slot.x = (index + 0.5) / row.length));
  let best = { count: Infinity };
  rows.forEach(number);
  for (let turn = 0; turn < SWEEPS && best.count; turn++) {
    sweep(rows, turn, (row, side) => number(row.sort((a, b) => pull(a, side) - pull(b, side))));
    const count = rows.reduce((sum, row) => sum + crossings(row), 0);
    if (count < best.count) best = { count, rows: rows.map((row) => [...row]) };
  }
  return best.rows;
}

function crossings(row) {
  const ends = row.flatMap((slot) => slot.below.map((end) => end.x).sort((a, b) => a - b));
  return ends.reduce((sum, x, index) => sum + ends.slice(index).filter((it) => it < x).length, 0);
}

/** Sets each slot's `x`, within the width of the widest row, which it returns. */
function place(rows) {
  const breadth = (row) => row.reduce((sum, slot) => sum + slot.width + GAP.x, 0);
  const width = Math.max(...rows.map(breadth));
  const settle = (row, wish) => pack(row, row.map(wish), width - breadth(row));
  for (const row of rows) settle(row, () => width / 2);
  for (let turn = 0; turn <= SWEEPS; turn++) {
    sweep(rows, turn, (row, side) => settle(row, (slot) => pull(slot, side)));
  }
  return width;
}

/** Places slots as near to `wishes` as possible. Slots that would overlap move as one block. */
function pack(row, wishes, slack) {
  const blocks = [];
  let used = 0;
  row.forEach((slot, index) => {
    slot.x = used + (slot.width + GAP.x) / 2;
    used += slot.width + GAP.x;
    let shifts = [wishes[index] - slot.x];
    while (blocks.length && mean(blocks.at(-1)) > mean(shifts)) {
      shifts = [...blocks.pop(), ...shifts];
    }
    blocks.push(shifts);
  });
  const shifts = blocks.flatMap((block) => block.map(() => mean(block)));
  row.forEach((slot, index) => (slot.x += Math.min(Math.max(shifts[index], 0), slack)));
}

function curve(stops) {
  const legs = stops.slice(1).map((to, index) => {
    const [from, y] = [stops[index], top(to)];
    const bend = y - GAP.y / 2 - 3;
    return `V${y - GAP.y} C${from.x},${bend} ${to.x},${bend} ${to.x},${y - 6}`;
  });
  return `M${stops[0].x},${top(stops[0]) + BOX.height} ${legs.join(" ")} v5 m-4,-5 l4,5 l4,-5`;
}
