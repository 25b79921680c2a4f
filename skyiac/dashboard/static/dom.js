// Builds and updates the page. Strings only ever become text nodes, so nothing that a job names or prints is markup.

const HANDLERS = ["onclick", "oninput", "onchange", "onkeydown", "onsubmit", "onclose"];

/** An element, from a tag with classes (`td.number`), optional attributes, and children. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  if (classes.length) element.className = classes.join(" ");
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (name === "style") element.style.cssText = value;
    else if (isShown(value)) element.setAttribute(name, value === true ? "" : value);
  }
  element.append(...children.flat(Infinity).filter(isShown));
  return element;
}

/** Makes `parent` hold `children`, but keeps the nodes that it has, and so the focus, selection and scroll. */
export function update(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, h("div", children));
  if (document.activeElement !== focused) (focused.isConnected ? focused : parent).focus({ preventScroll: true });
}

const isShown = (value) => value !== null && value !== undefined && value !== false;
const keyOf = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

function patchChildren(parent, model) {
  const spare = new Map();
  for (const child of parent.childNodes) {
    if (!spare.has(keyOf(child))) spare.set(keyOf(child), []);
    spare.get(keyOf(child)).push(child);
  }
  const wanted = [...model.childNodes].map((child) => {
    const kept = spare.get(keyOf(child))?.shift();
    return kept ? patch(kept, child) : child;
  });
  for (const child of [...spare.values()].flat()) child.remove();
  let next = parent.firstChild;
  for (const child of wanted) {
    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
  }
}

function patch(node, model) {
  if (node.nodeType === Node.TEXT_NODE) {
    if (node.data !== model.data) node.data = model.data;
    return node;
  }
  for (const name of node.getAttributeNames()) if (!model.hasAttribute(name)) node.removeAttribute(name);
  for (const { name, value } of model.attributes) {
    if (node.getAttribute(name) === value) continue;
    if (name === "style") node.style.cssText = value;
    else node.setAttribute(name, value);
  }
  for (const name of HANDLERS) node[name] = model[name];
  if (!("selfManaged" in model.dataset)) patchChildren(node, model);
  return node;
}
