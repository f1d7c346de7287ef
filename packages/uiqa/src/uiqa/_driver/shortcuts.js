// Prepares a click or a fill that needs no waiting, as shortcuts.py describes. Any doubt gives null.
(element, action) => {
  const chain = [];
  for (let node = element; node; node = node.assignedSlot ?? node.parentNode ?? node.host) chain.push(node);
  const isInside = (selector) => chain.some((node) => node instanceof Element && node.matches(selector));
  const [box, ...more] = element.getClientRects();
  if (window !== window.top || !box || more.length || Math.min(box.width, box.height) < 2) return null;
  if (isInside(":disabled, [aria-disabled], [inert]") || getComputedStyle(element).visibility !== "visible") return null;

  if (action === "fill") {
    const takesAnyText = ["email", "password", "search", "tel", "text", "url"].includes(element.type);
    if (!(element instanceof HTMLInputElement && takesAnyText) || element.matches("[readonly], [aria-readonly]")) return null;
    element.select();
    element.focus();
    return {};
  }

  // A link or a form leads to another page, which takes far longer than is saved here.
  if (isInside("a, label, marquee, svg") || document.readyState !== "complete") return null;
  const isAnimated = chain.some((node) => !(node instanceof Element) && node.getAnimations().length);
  if (isAnimated || !globalThis.__uiqaIdle?.isStill()) return null;
  if (box.left < 0 || box.top < 0 || box.right > innerWidth || box.bottom > innerHeight) return null;
  const point = { x: box.left + box.width / 2, y: box.top + box.height / 2 };
  if (!element.contains(element.getRootNode().elementFromPoint(point.x, point.y))) return null;

  // The pointer's arrival may still put something else there. That must not get the click.
  const armed = new AbortController();
  let hasMissed;
  const guard = (event) => {
    if (!event.isTrusted) return;
    hasMissed ??= !event.composedPath().includes(element);
    if (!hasMissed) return;
    event.preventDefault();
    event.stopImmediatePropagation();
  };
  for (const type of ["pointerdown", "mousedown", "pointerup", "mouseup", "click"]) {
    addEventListener(type, guard, { capture: true, signal: armed.signal });
  }
  globalThis.__uiqaIdle.endGuard = () => (armed.abort(), hasMissed);
  return point;
}
