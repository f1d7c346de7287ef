// What a person can see of some elements, with scrolling if need be.
//
// Playwright calls an element visible if it has a box, even when it is transparent, clipped away or
// off the page, and it reads the text of hidden children. So this judges both for itself.
(elements, { find, says, withText }) => {
  const GAP = "\x1f"; // Between two pieces of text that stand apart. words.py knows it too.
  const remembered = (compute) => {
    const known = new Map();
    return (key) => (known.has(key) ? known : known.set(key, compute(key))).get(key);
  };
  const styleOf = remembered((element) => getComputedStyle(element));
  const boxOf = remembered((element) => element.getBoundingClientRect());
  const parentOf = (node) => node.assignedSlot ?? node.parentElement ?? node.parentNode?.host;
  function childrenOf(element) {
    const assigned = element.assignedNodes?.() ?? [];
    return assigned.length ? assigned : [...(element.shadowRoot ?? element).childNodes];
  }

  function isFoldedAway(node) {
    const parent = parentOf(node);
    if (!parent) return false;
    const isClosed = parent.localName === "details" && !parent.open && node.localName !== "summary";
    return isClosed || styleOf(parent).contentVisibility === "hidden" || isBlanked(parent);
  }
  const isBlanked = remembered((element) => {
    const { opacity, clip, clipPath, position } = styleOf(element);
    // What has only begun to fade in is not hidden.
    const fades = () => element.getAnimations().some((each) => each.playState === "running");
    const [top, right, bottom, left] = clip.match(/-?[\d.]+(?=px)/g) ?? [];
    const isCut = /absolute|fixed/.test(position) && left && (right - left <= 1 || bottom - top <= 1);
    const isMasked = /^(inset\((50|100)%\)|circle\(0(px|%)?[ )])/.test(clipPath);
    return (opacity === "0" && !fades()) || isCut || isMasked || isFoldedAway(element);
  });

  const holdsFixed = ({ transform, filter, contain, willChange }) =>
    transform !== "none" || filter !== "none" || /paint|layout|strict|content/.test(contain) || /transform/.test(willChange);

  /** What is left of a span along one axis. A box that scrolls can bring any of its content in. */
  function clipped([from, to], [start, end], overflow) {
    if (overflow === "visible") return [from, to];
    return /auto|scroll/.test(overflow) ? [start, end] : [Math.max(from, start), Math.min(to, end)];
  }

  /** Whether any of a rectangle gets through the boxes from `holder` outwards, and onto the page. */
  function reachesPage(rect, holder, position) {
    let [across, down] = [[rect.left, rect.right], [rect.top, rect.bottom]];
    const isLeft = () => {
      const [width, height] = [across[1] - across[0], down[1] - down[0]];
      return width > 0 && height > 0 && (width > 1 || height > 1);
    };
    for (; holder && holder !== document.documentElement && isLeft(); holder = parentOf(holder)) {
      const style = styleOf(holder);
      if (style.display === "contents") continue;
      const holdsAbsolute = position === "absolute" && style.position !== "static";
      if (/absolute|fixed/.test(position) && !holdsAbsolute && !holdsFixed(style)) continue;
      position = style.position;
      // The body's overflow is the viewport's, unless the root has one of its own.
      const isViewport = holder === document.body && styleOf(document.documentElement).overflow === "visible";
      if (style.display !== "inline" && style.overflow !== "visible" && !isViewport) {
        const box = boxOf(holder);
        across = clipped(across, [box.left, box.right], style.overflowX);
        down = clipped(down, [box.top, box.bottom], style.overflowY);
      }
      if (isOnTop(holder)) break;
    }
    const { clientWidth, clientHeight, scrollWidth, scrollHeight } = document.scrollingElement ?? document.documentElement;
    const growsLeft = styleOf(document.body ?? document.documentElement).direction === "rtl";
    const left = (growsLeft ? clientWidth - scrollWidth : 0) - scrollX;
    const isFixed = position === "fixed";
    across = clipped(across, isFixed ? [0, clientWidth] : [left, left + scrollWidth], "hidden");
    down = clipped(down, isFixed ? [0, clientHeight] : [-scrollY, scrollHeight - scrollY], "hidden");
    return isLeft();
  }

  /** A modal dialog or an open popover, which no box around it can clip. */
  const isOnTop = (element) =>
    (element.localName === "dialog" && element.matches(":modal")) || (element.popover && element.matches(":popover-open"));

  function rectsOf(text) {
    const parent = parentOf(text);
    if (!parent || styleOf(parent).visibility !== "visible" || isFoldedAway(text)) return [];
    const range = document.createRange();
    range.selectNodeContents(text);
    return [...range.getClientRects()].filter((rect) => reachesPage(rect, parent, "static"));
  }

  const isShown = remembered((element) => {
    const { display, visibility, position } = styleOf(element);
    if (display === "none" || isFoldedAway(element)) return false;
    const select = element.localName === "option" && element.closest("select");
    if (select) return isShown(select) && (element.selected || select.multiple || select.size > 1);
    const rects = visibility === "visible" ? [...element.getClientRects()] : [];
    const holder = isOnTop(element) ? null : parentOf(element);
    if (!isBlanked(element) && rects.some((rect) => reachesPage(rect, holder, position))) return true;
    // A page often hides the browser's own control, and draws another around it.
    if (element.matches("input:is([type=checkbox], [type=radio], [type=file])")) return rects.length > 0 && isShown(parentOf(element));
    return childrenOf(element).some((child) =>
      child.nodeType === Node.TEXT_NODE ? child.data.trim() && rectsOf(child).length : child instanceof Element && isShown(child),
    );
  });

  /** The text that shows in an element, and for each piece of it, its end and its element. */
  function read(root) {
    let [text, last] = ["", null];
    const pieces = [];
    function add(more, element, rects) {
      const [first] = rects;
      const touches = last && first && first.top < last.bottom && last.top < first.bottom
        && Math.max(first.left - last.right, last.left - first.right) < 1.5;
      text += (touches ? "" : GAP) + more.replace(/[\u200b\xad]/g, "").normalize();
      pieces.push([text.length, element]);
      last = rects.at(-1);
    }
    (function visit(node) {
      if (node.nodeType === Node.TEXT_NODE) {
        if (!node.data.trim()) return void (text += node.data && " ");
        const rects = rectsOf(node);
        return void (rects.length && add(node.data, parentOf(node), rects));
      }
      if (!(node instanceof Element) || styleOf(node).display === "none") return;
      if (node.matches("option, textarea, input:is([type=button], [type=submit], [type=reset])")) {
        // What was typed into a field is no sign that the app has taken it.
        const wasTyped = node.localName === "textarea" && node !== root && node.value !== node.defaultValue;
        return void (!wasTyped && isShown(node) && add(node.localName === "option" ? node.label : node.value, node, []));
      }
      const standsApart = !/^(inline|contents|ruby)/.test(styleOf(node).display) || node.localName === "button";
      if (standsApart) last = null;
      childrenOf(node).forEach(visit);
      if (standsApart) last = null;
    })(root);
    return { text, pieces };
  }

  const plain = (text) => text.replace(/[\s\x1f]+/g, " ").trim();
  const ancestorsOf = (node) => (node ? [node, ...ancestorsOf(parentOf(node))] : []);

  /** The smallest element around each place where the text shows. */
  function* search(root) {
    const { text, pieces } = read(root);
    let index = 0;
    const elementAt = (offset) => {
      while (index < pieces.length - 1 && pieces[index][0] <= offset) index++;
      return pieces[index][1];
    };
    for (const match of pieces.length ? text.matchAll(new RegExp(find[0], `${find[1]}g`)) : []) {
      const around = ancestorsOf(elementAt(match.index));
      yield ancestorsOf(elementAt(match.index + match[0].length - 1)).find((each) => around.includes(each));
    }
  }

  const holds = (element) => {
    const { text } = read(element);
    return [text, plain(text)].some((form) => new RegExp(...says).test(form));
  };
  const matches = find ? [...new Set(elements.flatMap((each) => [...search(each)]))] : elements;
  const shown = [...matches.keys()].filter((index) => find || (isShown(matches[index]) && (!says || holds(matches[index]))));
  return {
    count: matches.length,
    shown,
    text: withText && shown.length === 1 ? read(matches[shown[0]]).text : "",
    isLoading: document.readyState === "loading",
  };
}
