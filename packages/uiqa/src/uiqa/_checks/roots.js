// Remembers each closed shadow root as the page makes it. A person sees what is in one, so a check
// must too. The root stays closed to the page's own scripts.
() => {
  const KEY = Symbol.for("uiqa.roots");
  if (KEY in globalThis) return;
  const roots = new WeakMap();
  const closed = { exist: false, areRevealed: false, of: (host) => roots.get(host) };

  function watch(prototype, method, rootIn) {
    prototype[method] &&= new Proxy(prototype[method], {
      apply(original, host, given) {
        const result = Reflect.apply(original, host, given);
        const root = rootIn(result);
        if (root?.mode === "closed") closed.exist = Boolean(roots.set(host, root));
        return result;
      },
    });
  }
  watch(Element.prototype, "attachShadow", (root) => root);
  watch(HTMLElement.prototype, "attachInternals", (internals) => internals.shadowRoot); // One that came in the HTML.

  /** Playwright's selectors find a root only through `shadowRoot`, so one search is shown them there. */
  let own;
  closed.reveal = (revealed) => {
    if (revealed === closed.areRevealed) return;
    closed.areRevealed = revealed;
    if (revealed) own = Object.getOwnPropertyDescriptor(Element.prototype, "shadowRoot");
    const get = function () {
      return roots.get(this) ?? own.get.call(this);
    };
    Object.defineProperty(Element.prototype, "shadowRoot", revealed ? { ...own, get } : own);
  };
  Object.defineProperty(globalThis, KEY, { value: closed });
}
