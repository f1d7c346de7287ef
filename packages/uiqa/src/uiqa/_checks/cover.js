// Describes what covers an element. Playwright would wait for a cover to go, and then act on
// something that nobody could see when the step was asked for.
//
// If nothing in this document does, and it is in a frame, the answer has the point to ask the next
// document about. That one is given the frame as its element, and the point as `inner`.
async (element, { forTyping, scroll, inner, isLast, passwordFields, at }) => {
  const parent = (node) => node.assignedSlot ?? node.parentElement ?? node.getRootNode().host;
  const inside = (node, outer) => Boolean(node) && (node === outer || inside(parent(node), outer));
  const control = element.closest("button, [role=button], a, [role=link]") ?? element;
  const middle = (from, to, limit) => (Math.max(from, 0) + Math.min(to, limit)) / 2;
  const { setTimeout } = globalThis.__uiqaIdle ?? globalThis; // The page's clock may be paused.
  // No timer runs in a document that may have no scripts.
  const sleep = (ms) => (matchMedia("(scripting: none)").matches ? null : new Promise((resolve) => setTimeout(resolve, ms)));
  const isPassword = !inner && (element.matches(passwordFields) || element.control?.type === "password");
  const submits = Boolean(control.form) && control.type === "submit";
  let point = null;

  function pointOf(box) {
    if (at) return [box.left + element.clientLeft + at[0], box.top + element.clientTop + at[1]];
    if (!inner) return [middle(box.left, box.right, innerWidth), middle(box.top, box.bottom, innerHeight)];
    const scale = box.width / element.offsetWidth;
    const { paddingLeft, paddingTop } = getComputedStyle(element);
    return [
      box.left + (inner[0] + element.clientLeft + parseFloat(paddingLeft)) * scale,
      box.top + (inner[1] + element.clientTop + parseFloat(paddingTop)) * scale,
    ];
  }

  function cover() {
    const box = [...element.getClientRects()].find(({ width, height }) => width * height > 1);
    if (!box || (forTyping && element === document.body && window === window.top)) return null;
    point = pointOf(box);
    if (forTyping && element.matches("body, :focus")) return null;
    let hit = document.elementFromPoint(...point);
    for (let deeper; (deeper = hit?.shadowRoot?.elementFromPoint(...point)) && deeper !== hit; ) hit = deeper;
    if (!hit) return document.documentElement; // It is out of view.
    // A field's floating label or icon does not keep anyone from typing.
    const isSmall = inside(hit, parent(element)) && hit.getBoundingClientRect().height <= box.height;
    const isDecoration = forTyping && (isSmall || hit.closest("label")?.control === element);
    return inside(hit, inner ? element : control) || isDecoration ? null : hit;
  }

  const answer = (text = null) => ({ cover: text, point: text || window === window.top ? null : point, isPassword, submits });
  const scrollTo = (block) => element.scrollIntoView({ block, inline: "center", behavior: "instant" });

  if (scroll) {
    scrollTo(scroll);
    await sleep(50); // A page of another origin scrolls in another process, a moment later.
  }
  if (!cover()) return answer();
  if (inner && !isLast) return answer("?"); // There is another place to scroll to.
  // A sticky header covers only what is scrolled under it.
  for (const block of inner ? [] : ["center", "end", "start"]) {
    scrollTo(block);
    if (!cover()) return answer();
  }
  // Nor does a dialog count that is fading out, or the backdrop that fades after it.
  for (let stage = 0; stage < 3 && cover(); stage++) {
    const isBrief = ({ effect, playState }) => playState === "running" && effect?.getComputedTiming().endTime <= 1000;
    const brief = document.getAnimations().filter(isBrief);
    await Promise.race([Promise.allSettled(brief.map((animation) => animation.finished)), sleep(1000)]);
    await sleep(50); // A script takes the next step.
  }

  const hit = cover();
  const modal = [...document.querySelectorAll(":modal")].find((each) => !inside(element, each));
  // An ancestor is hit if the element is disabled, say, and Playwright has better words for that.
  if (!hit || (inside(element, hit) && !modal)) return answer();
  const { outerHTML, innerText = "" } = modal ?? hit;
  const cut = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);
  return answer(cut(outerHTML.slice(0, outerHTML.indexOf(">") + 1), 120) + cut(innerText.trim().replace(/\s+/g, " "), 60));
}
