// What a person can see, with scrolling if need be. Playwright calls an element visible if it has a
// box, even when it is transparent, clipped away or off the page.
() => {
  const remembered = (compute) => {
    const known = new Map();
    return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
  };
  // A form's fields hide the properties that they are named after.
  const get = (node, name) => (node instanceof HTMLFormElement ? Reflect.get(HTMLElement.prototype, name, node) : node[name]);
  const ask = (node, method, ...args) => Element.prototype[method].apply(node, args);
  const styleOf = remembered((element) => getComputedStyle(element));
  const boxOf = remembered((element) => ask(element, "getBoundingClientRect"));
  const closedRootOf = (host) => globalThis[Symbol.for("uiqa.roots")]?.of(host); // From roots.js.
  const closedSlotOf = (node) =>
    [...(closedRootOf(get(node, "parentNode"))?.querySelectorAll("slot") ?? [])].find((slot) => slot.assignedNodes().includes(node));
  const parentOf = remembered((node) => get(node, "assignedSlot") ?? closedSlotOf(node) ?? get(node, "parentElement") ?? get(node, "parentNode")?.host);
  const ancestorsOf = (node) => (node ? [node, ...ancestorsOf(parentOf(node))] : []);
  function childrenOf(element) {
    const assigned = element instanceof HTMLSlotElement ? element.assignedNodes() : [];
    return assigned.length ? assigned : [...get(get(element, "shadowRoot") ?? closedRootOf(element) ?? element, "childNodes")];
  }

  function isFoldedAway(node) {
    const parent = parentOf(node);
    if (!parent) return false;
    const isClosed = parent.localName === "details" && !parent.open && node.localName !== "summary";
    const isPattern = parent instanceof SVGElement && /^(defs|symbol|clipPath|mask|pattern)$/.test(parent.localName);
    return isClosed || isPattern || styleOf(parent).contentVisibility === "hidden" || isBlanked(parent);
  }

  /** What has only begun to fade in is not hidden. */
  const fades = (element) =>
    ask(element, "getAnimations").some(({ playState, effect }) => playState === "running" && effect.getKeyframes().some((frame) => "opacity" in frame));

  function isCutAway(element) {
    const { clip, clipPath, position } = styleOf(element);
    const edges = clip.match(/-?[\d.]+(?=px)/g) ?? [];
    if (/absolute|fixed/.test(position) && edges.length === 4 && (edges[1] - edges[3] <= 1 || edges[2] - edges[0] <= 1)) return true;
    const [, shape, given] = /^(inset|polygon|circle)\(([^()]*?)(?: round .*| at .*)?\)/.exec(clipPath) ?? [];
    if (!shape) return false;
    if (shape === "circle") return parseFloat(given) === 0;
    const points = given.split(", ").map((point) => point.split(" "));
    if (shape === "polygon") return [0, 1].some((axis) => new Set(points.map((point) => parseFloat(point[axis]))).size === 1);
    const [top, right = top, bottom = top, left = right] = points[0];
    const covers = (size, ...sides) => sides.reduce((sum, side) => sum + parseFloat(side) * (side.endsWith("%") ? size / 100 : 1), 0) >= size;
    return covers(boxOf(element).height, top, bottom) || covers(boxOf(element).width, left, right);
  }

  function isTurnedAway(element) {
    if (styleOf(element).backfaceVisibility !== "hidden") return false;
    let turn = new DOMMatrix(styleOf(element).transform);
    for (let outer = parentOf(element); outer && styleOf(outer).transformStyle === "preserve-3d"; outer = parentOf(outer)) {
      turn = new DOMMatrix(styleOf(outer).transform).multiply(turn);
    }
    return turn.m33 < 0;
  }

  const isBlanked = remembered((element) => {
    const { opacity, filter } = styleOf(element);
    const isClear = (opacity === "0" && !fades(element)) || filter.includes("opacity(0)");
    return isClear || isCutAway(element) || isTurnedAway(element) || isFoldedAway(element);
  });

  const isInkless = remembered((element) => {
    const { webkitTextFillColor, webkitTextStrokeWidth, textShadow, fill, stroke } = styleOf(element);
    if (element instanceof SVGElement) return fill === "none" && stroke === "none";
    return /^rgba\(.*, 0\)$/.test(webkitTextFillColor) && textShadow === "none" && webkitTextStrokeWidth === "0px"
      && !ancestorsOf(element).some((each) => styleOf(each).backgroundClip.includes("text"));
  });

  const holdsFixed = (style) =>
    ["transform", "translate", "rotate", "scale", "perspective", "filter"].some((name) => (style[name] ?? "none") !== "none")
    || /paint|layout|strict|content/.test(style.contain) || /transform/.test(style.willChange);

  /** A modal dialog or an open popover, which no box around it can clip. */
  const isOnTop = (element) =>
    element instanceof HTMLDialogElement ? element.matches(":modal") : get(element, "popover") && ask(element, "matches", ":popover-open");

  /** Whether its content may run leftwards or upwards, where scrolling cannot go otherwise. */
  const isReversed = ({ direction, writingMode, flexFlow, transform }) =>
    direction === "rtl" || writingMode !== "horizontal-tb" || /reverse/.test(flexFlow) || /^matrix\((-|([^,]*, ){3}-)/.test(transform);

  /** What is left of a span along one axis. Scrolling brings in all that lies past `origin`. */
  function clipped([from, to], [start, end], overflow, origin) {
    if (overflow === "visible") return [from, to];
    if (/auto|scroll/.test(overflow)) return to > origin ? [start, end] : [0, 0];
    return [Math.max(from, start), Math.min(to, end)];
  }

  /** Whether any of a rectangle gets through the boxes from `holder` outwards, and onto the page. */
  function reachesPage(rect, holder, position) {
    const [root, body] = [document.documentElement, document.body ?? document.documentElement];
    // The body's overflow is the viewport's, unless the root has one of its own.
    const viewport = styleOf(root).overflow === "visible" ? body : root;
    let [across, down] = [[rect.left, rect.right], [rect.top, rect.bottom]];
    const isLeft = () => {
      const [width, height] = [across[1] - across[0], down[1] - down[0]];
      return width > 0 && height > 0 && (width > 1 || height > 1);
    };
    for (; holder && holder !== root && isLeft(); holder = parentOf(holder)) {
      const style = styleOf(holder);
      if (style.display === "contents") continue;
      const holdsAbsolute = position === "absolute" && style.position !== "static";
      if (/absolute|fixed/.test(position) && !holdsAbsolute && !holdsFixed(style)) continue;
      position = style.position;
      const least = /paint|strict|content/.test(style.contain) ? "clip" : "visible";
      const [x, y] = [style.overflowX, style.overflowY].map((overflow) => (overflow === "visible" ? least : overflow));
      const hasBox = style.display !== "inline" || holder instanceof SVGSVGElement;
      // A box whose content is laid out only when it comes near has no true size before that.
      if (hasBox && (x !== "visible" || y !== "visible") && holder !== viewport && style.contentVisibility !== "auto") {
        const box = boxOf(holder);
        const scale = box.width / holder.offsetWidth || 1;
        const back = isReversed(style) ? Infinity : 0;
        across = clipped(across, [box.left, box.right], x, box.left - holder.scrollLeft * scale - back);
        down = clipped(down, [box.top, box.bottom], y, box.top - holder.scrollTop * scale - back);
      }
      if (isOnTop(holder)) break;
    }
    if (!isLeft()) return false;
    const { clientWidth, clientHeight, scrollWidth } = document.scrollingElement ?? root;
    const overflow = position === "fixed" ? "hidden" : "auto";
    const back = isReversed(styleOf(body)) ? scrollWidth - clientWidth : 0;
    // A page also turns off scrolling, on both axes, for as long as a dialog is open.
    const { overflowX, overflowY } = styleOf(viewport);
    const isNarrow = /hidden|clip/.test(overflowX) && !/hidden|clip/.test(overflowY);
    across = clipped(across, [0, clientWidth], isNarrow ? "hidden" : overflow, -scrollX - back);
    down = clipped(down, [0, clientHeight], overflow, -scrollY);
    return isLeft();
  }

  /** The rectangles in which a text node shows. */
  const rectsOf = remembered((text) => {
    const parent = parentOf(text);
    if (!parent || styleOf(parent).visibility !== "visible" || isFoldedAway(text) || isInkless(parent)) return [];
    const range = document.createRange();
    range.selectNodeContents(text);
    return [...range.getClientRects()].filter((rect) => reachesPage(rect, parent, "static"));
  });

  const isShown = remembered((element) => {
    const { display, visibility, position } = styleOf(element);
    if (display === "none" || isFoldedAway(element)) return false;
    const select = element instanceof HTMLOptionElement && element.closest("select");
    if (select) return isShown(select) && (element.selected || select.multiple || select.size > 1);
    const rects = visibility === "visible" ? [...ask(element, "getClientRects")] : [];
    const holder = isOnTop(element) ? null : parentOf(element);
    if (!isBlanked(element) && rects.some((rect) => reachesPage(rect, holder, position))) return true;
    // A page often hides the browser's own control, and draws another around it.
    if (element instanceof HTMLInputElement && /checkbox|radio|file/.test(element.type)) {
      const parent = parentOf(element);
      return rects.length > 0 && [...ask(parent, "getClientRects")].some((rect) => reachesPage(rect, parentOf(parent), styleOf(parent).position));
    }
    return childrenOf(element).some((child) =>
      child.nodeType === Node.TEXT_NODE ? child.data.trim() && rectsOf(child).length : child instanceof Element && isShown(child),
    );
  });

  return { ancestorsOf, ask, childrenOf, isShown, parentOf, rectsOf, styleOf };
}
