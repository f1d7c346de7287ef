// Describes what covers an element, or gives null. Playwright would wait for a cover to go, and then
// act on something that nobody could see when the step was asked for.
async (element, forTyping) => {
  const parent = (node) => node.assignedSlot ?? node.parentElement ?? node.getRootNode().host;
  const inside = (node, outer) => Boolean(node) && (node === outer || inside(parent(node), outer));
  const control = element.closest("button, [role=button], a, [role=link]") ?? element;
  const middle = (from, to, limit) => (Math.max(from, 0) + Math.min(to, limit)) / 2;

  // What covers a point of a frame, in the pages around it. One of another origin cannot be asked.
  function outerCover(frame, [x, y]) {
    if (!frame) return null;
    const box = frame.getBoundingClientRect();
    const scale = box.width / frame.offsetWidth;
    const point = [box.left + (x + frame.clientLeft) * scale, box.top + (y + frame.clientTop) * scale];
    const hit = frame.getRootNode().elementFromPoint(...point) ?? document.documentElement;
    return hit === frame ? outerCover(frame.ownerDocument.defaultView.frameElement, point) : hit;
  }

  function cover() {
    const box = [...element.getClientRects()].find(({ width, height }) => width * height > 1);
    if (!box || (forTyping && element.matches("body, :focus"))) return null;
    const point = [middle(box.left, box.right, innerWidth), middle(box.top, box.bottom, innerHeight)];
    let hit = document.elementFromPoint(...point);
    for (let inner; (inner = hit?.shadowRoot?.elementFromPoint(...point)) && inner !== hit; ) hit = inner;
    if (!hit) return document.documentElement; // It is out of view.
    // A field's floating label or icon does not keep anyone from typing.
    const isSmall = inside(hit, parent(element)) && hit.getBoundingClientRect().height <= box.height;
    const isDecoration = forTyping && (isSmall || hit.closest("label")?.control === element);
    return inside(hit, control) || isDecoration ? outerCover(frameElement, point) : hit;
  }

  if (!cover()) return null;
  // A sticky header covers only what is scrolled under it.
  for (const block of ["center", "end", "start"]) {
    element.scrollIntoView({ block, inline: "center", behavior: "instant" });
    if (!cover()) return null;
  }
  // Nor does a dialog count that is fading out.
  const brief = document.getAnimations().filter((a) => a.effect?.getComputedTiming().endTime <= 1000);
  await Promise.race([
    Promise.allSettled(brief.map((animation) => animation.finished)),
    new Promise((resolve) => setTimeout(resolve, 1000)),
  ]);
  if (brief.length) await new Promise((resolve) => setTimeout(resolve, 50));

  const hit = cover();
  const modal = [...document.querySelectorAll(":modal")].find((each) => !inside(element, each));
  // An ancestor is hit if the element is disabled, say, and Playwright has better words for that.
  if (!hit || (inside(element, hit) && !modal)) return null;
  const top = modal ?? hit;
  const text = top.innerText?.trim().replace(/\s+/g, " ").slice(0, 60) ?? "";
  return top.outerHTML.slice(0, top.outerHTML.indexOf(">") + 1).slice(0, 120) + text;
}
