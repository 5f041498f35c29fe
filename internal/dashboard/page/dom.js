// Every string goes into the page as a text node or an attribute, never as markup.

// h('a.button', {href}, ...children) makes an element. A child that is false, null or ''
// is left out. A function is a handler, and key names a row that may move.
export function h(name, ...rest) {
  const [tag, ...classes] = name.split('.');
  const element = document.createElement(tag);
  const properties = rest[0]?.constructor === Object ? rest.shift() : {};
  for (const [key, value] of Object.entries(properties)) {
    if (key === 'style') Object.assign(element.style, value);
    else if (key === 'key' || key.startsWith('on')) element[key] = value;
    else if (key === 'class') classes.push(value);
    else if (value !== false && value != null) element.setAttribute(key, value === true ? '' : value);
  }
  if (classes.length) element.className = classes.filter(Boolean).join(' ');
  element.append(...present(rest));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

// update gives parent these children, keeping the nodes that are there, so that focus,
// a selection and typed text survive each refresh.
export function update(parent, ...children) {
  const keyed = new Map([...parent.childNodes].filter((node) => node.key).map((node) => [node.key, node]));
  const plain = [...parent.childNodes].filter((node) => !node.key);
  const nodes = present(children).map((next) => {
    if (!(next instanceof Node)) next = document.createTextNode(next);
    const old = next.key ? keyed.get(next.key) : plain.shift();
    return old?.nodeName === next.nodeName ? patch(old, next) : next;
  });
  const kept = new Set(nodes);
  const focused = document.activeElement;
  [...parent.childNodes].filter((node) => !kept.has(node)).forEach((node) => node.remove());
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = place.nextSibling;
    else parent.insertBefore(node, place);
  }
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({preventScroll: true});
}

function patch(old, next) {
  if (old.nodeType === Node.TEXT_NODE) {
    if (old.data !== next.data) old.data = next.data;
    return old;
  }
  for (const {name} of [...old.attributes]) {
    if (!next.hasAttribute(name) && name !== 'open') old.removeAttribute(name);
  }
  for (const {name, value} of next.attributes) {
    if (old.getAttribute(name) === value) continue;
    if (name === 'style') old.style.cssText = value; // the policy forbids the attribute
    else old.setAttribute(name, value);
  }
  for (const handler of ['onchange', 'onclick', 'oninput', 'onsubmit']) old[handler] = next[handler];
  update(old, [...next.childNodes]);
  return old;
}
