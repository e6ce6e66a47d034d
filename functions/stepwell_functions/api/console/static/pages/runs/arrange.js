// Keeps an element's children in step with a list, and leaves alone those that have not changed.

/**
 * `make(item)` creates the node for each new id. The node's optional `.update(item)` gets changes.
 */
export function arrange(parent, items, make) {
  const wanted = new Set(items.map((item) => item.id));
  const nodes = new Map([...parent.children].map((node) => [node.item.id, node]));
  for (const [id, node] of nodes) if (!wanted.has(id)) node.remove();
  let next = parent.firstChild;
  for (const item of items) {
    const node = nodes.get(item.id) ?? make(item);
    const basis = JSON.stringify(item);
    if (node.basis !== basis) node.update?.(item);
    Object.assign(node, { item, basis });
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
