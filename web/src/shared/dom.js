// Pages are described as plain values and patched into the document, so that a refresh keeps focus, selection and
// scrolling. A string only ever becomes a text node or an attribute, which is how users' names stay text.

/** @typedef {{ tag: string, props: Record<string, unknown>, children: (Markup | string)[] }} Markup */
/** @typedef {Markup | string | false | null | undefined | Children} Child */
/** @typedef {{ readonly [index: number]: Child, flat: Function }} Children */

const SVG = "http://www.w3.org/2000/svg";

/** @type {WeakMap<Node, Markup>} */
const drawn = new WeakMap();

/**
 * `h("a.button", { href }, "Text")`. A prop is an attribute, unless it is `onevent`, `.property`, `--variable`, or
 * `key`, which keeps an element from being reused for something else.
 * @param {string} selector a tag and its classes
 * @param {Record<string, unknown>} [props]
 * @param {...Child} children
 * @returns {Markup}
 */
export function h(selector, props = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const all = [...classes, props.class].filter(Boolean).join(" ");
  return { tag, props: all ? { ...props, class: all } : props, children: flatten(children) };
}

/**
 * Makes `parent` hold `children`, changing as little as it can.
 * @param {Element} parent
 * @param {...Child} children
 */
export function render(parent, ...children) {
  patchChildren(parent, flatten(children));
}

/**
 * An absent child stays as empty text, so that its siblings keep their places when it comes and goes.
 * @param {Child[]} children
 */
function flatten(children) {
  const flat = /** @type {(Markup | string | false | null | undefined)[]} */ (
    /** @type {unknown[]} */ (children).flat(Infinity)
  );
  return flat.map((child) => child || "");
}

/**
 * @param {Element} parent
 * @param {(Markup | string)[]} children
 */
function patchChildren(parent, children) {
  const old = [...parent.childNodes];
  const keyed = new Map(old.map((node) => [drawn.get(node)?.props.key, node]));
  keyed.delete(undefined);
  const unkeyed = old.filter((node) => drawn.get(node)?.props.key === undefined).values();
  const nodes = children.map((child) => {
    const key = typeof child === "string" ? undefined : child.props.key;
    return patch(parent, key === undefined ? unkeyed.next().value : keyed.get(key), child);
  });
  const kept = new Set(nodes);
  old.filter((node) => !kept.has(node)).forEach((node) => node.remove());

  const focused = document.activeElement;
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
  // Moving an element takes its focus away.
  if (focused !== document.activeElement && (focused instanceof HTMLElement || focused instanceof SVGElement)) {
    focused.focus({ preventScroll: true });
  }
}

/**
 * @param {Element} parent
 * @param {ChildNode | undefined} node
 * @param {Markup | string} child
 * @returns {ChildNode} `node` if it could be reused
 */
function patch(parent, node, child) {
  if (typeof child === "string") {
    if (!(node instanceof Text)) return new Text(child);
    if (node.data !== child) node.data = child;
    return node;
  }
  const element = node instanceof Element && node.localName === child.tag ? node : create(parent, child.tag);
  const before = drawn.get(element)?.props ?? {};
  drawn.set(element, child);
  for (const name of Object.keys({ ...before, ...child.props })) {
    if (name !== "key" && before[name] !== child.props[name]) set(element, name, child.props[name]);
  }
  // A custom element draws its own inside.
  if (!child.tag.includes("-")) patchChildren(element, child.children);
  return element;
}

/**
 * @param {Element} parent
 * @param {string} tag
 */
function create(parent, tag) {
  const inSvg = tag === "svg" || parent.namespaceURI === SVG;
  return inSvg ? document.createElementNS(SVG, tag) : document.createElement(tag);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {unknown} value
 */
function set(element, name, value) {
  if (name.startsWith("on")) Reflect.set(element, name, value);
  else if (name.startsWith(".")) Reflect.set(element, name.slice(1), value);
  else if (name.startsWith("--")) /** @type {HTMLElement} */ (element).style.setProperty(name, String(value ?? ""));
  else if (value === undefined || value === null || value === false) element.removeAttribute(name);
  else element.setAttribute(name, value === true ? "" : String(value));
}

/**
 * An element that draws `data` to fit its own width.
 * @template Data
 */
export class Drawing extends HTMLElement {
  /** @type {Data | undefined} */
  #data;
  #width = 0;
  #resizes = new ResizeObserver(([{ contentRect }]) => {
    if (contentRect.width === this.#width) return;
    this.#width = contentRect.width;
    this.redraw();
  });

  /** @param {Data | undefined} data */
  set data(data) {
    this.#data = data;
    this.redraw();
  }

  connectedCallback() {
    this.#resizes.observe(this);
  }

  disconnectedCallback() {
    this.#resizes.disconnect();
  }

  redraw() {
    if (this.#data && this.#width > 0) render(this, this.draw?.(this.#data, this.#width));
  }

  /** @type {((data: Data, width: number) => Child) | undefined} */
  draw;
}
