// The parts of typing, dragging and scrolling that run in the page. The first argument names one.
(element, [name, ...args]) => {
  const parent = (node) => node.assignedSlot ?? node.parentElement ?? node.getRootNode().host;
  const inside = (node, outer) => Boolean(node) && (node === outer || inside(parent(node), outer));
  const rest = () => globalThis.__uiqaIdle?.wait(50);
  const tag = ({ outerHTML }) => outerHTML.slice(0, Math.min(outerHTML.indexOf(">") + 1, 120));
  const TEXT_TYPES = /^(text|search|url|tel|email|password|number|date|time|datetime-local|month|week)$/;
  const isField = (each) => each.localName === "textarea" || (each.localName === "input" && TEXT_TYPES.test(each.type));
  const takesText = (each) => (isField(each) ? !each.readOnly && !each.matches(":disabled") : each.isContentEditable || Boolean(each.editContext));

  function focused() {
    let found = document.activeElement;
    while (found?.shadowRoot?.activeElement) found = found.shadowRoot.activeElement;
    return found ?? document.documentElement;
  }

  function* within(root) {
    for (const each of [root, ...root.querySelectorAll("*")]) {
      yield each;
      for (const child of each.shadowRoot?.children ?? []) yield* within(child);
    }
  }

  /** Gives an element the focus, with the caret at its end unless it is there already. */
  async function placeCaret() {
    const fields = takesText(element.control ?? element)
      ? [element.control ?? element]
      : [...within(element)].filter((each) => takesText(each) && !parent(each)?.isContentEditable && each.getClientRects().length);
    const field = fields.length === 1 ? fields[0] : fields.find((each) => each === focused());
    if (!field) return { problem: fields.length ? `${tag(element)} has ${fields.length} fields; name one` : `${tag(element)} takes no text` };
    let host = field;
    while (host.isContentEditable && host.parentElement?.isContentEditable) host = host.parentElement;
    const selection = field.getRootNode().getSelection?.() ?? getSelection();
    if (focused() === host && document.hasFocus() && (host === field || inside(selection.focusNode, field))) return {};
    host.focus();
    await rest(); // An editor puts back a selection of its own when it gets the focus.
    if (focused() !== host) return takesText(focused()) ? {} : { problem: `${tag(field)} does not keep the focus` };
    if (isField(field)) {
      if (field.selectionStart === null) return { needsEnd: /^(email|number)$/.test(field.type) && field.value !== "" };
      field.setSelectionRange(field.value.length, field.value.length);
    } else if (field.isContentEditable) {
      // Editors understand a caret in a text, or in an empty paragraph, better than one after it.
      const isPlace = (node) => (node.nodeType === Node.TEXT_NODE ? /\S|\u00a0/.test(node.data) : node.isContentEditable && !node.matches("br, img, hr"));
      let last = field;
      while (last.nodeType !== Node.TEXT_NODE) {
        const child = [...last.childNodes].findLast((node) => isPlace(node) || (node.nodeType === Node.ELEMENT_NODE && !node.matches("br")));
        if (!child || !isPlace(child)) break;
        last = child;
      }
      selection.collapse(last, last.length ?? last.childNodes.length - (last.lastChild?.localName === "br"));
      await rest();
    }
    return {};
  }

  function describeFocus(passwordFields) {
    const field = focused();
    if (field.matches("iframe, frame")) return null;
    return takesText(field) ? { isPassword: field.matches(passwordFields) } : { problem: tag(field) };
  }

  /** A stock Firefox begins a drag and moves it, but never ends it. These do so in its place. */
  function followDrag(options) {
    const data = new DataTransfer();
    let [start, over] = [null, null];
    const copy = ({ dataTransfer }) => dataTransfer.types.forEach((type) => data.setData(type, dataTransfer.getData(type)));
    const onStart = (event) => {
      start = { target: event.composedPath()[0] };
      // The data can be read only now, and the page may stop the event anywhere on its way up.
      for (const each of event.composedPath()) each.addEventListener("dragstart", copy, { signal: options.signal });
    };
    addEventListener("dragstart", onStart, options);
    addEventListener("dragover", (event) => (over = { event, target: event.composedPath()[0] }), options);
    const send = (target, type, { clientX, clientY, screenX, screenY }) => {
      const event = new DragEvent(type, { clientX, clientY, screenX, screenY, bubbles: true, cancelable: true, composed: true });
      target.dispatchEvent(Object.defineProperty(event, "dataTransfer", { value: data }));
    };
    return {
      carried: () => (start ? data.types.map((type) => [type, data.getData(type)]) : []),
      drop(carried) {
        if (!over) return;
        for (const [type, value] of carried) data.setData(type, value);
        send(over.target, over.event.defaultPrevented ? "drop" : "dragleave", over.event);
      },
      end: () => start && send(start.target, "dragend", over?.event ?? {}),
    };
  }

  /** Notes what the page makes of the input that follows, until `stop`. */
  function watch(passwordFields) {
    const seen = { events: new Set(), changed: false, password: false };
    const [end, cancellable] = [new AbortController(), []];
    const roots = new Set([document, element.getRootNode(), focused().getRootNode()]);
    const observer = new MutationObserver(() => (seen.changed = true));
    const note = (event) => {
      if (/^(keydown|beforeinput|dragstart)$/.test(event.type)) cancellable.push(event);
      else if (event.data !== "") seen.events.add(event.type); // WebKit tells of nothing, too.
      seen.password ||= event.type === "input" && Boolean(event.composedPath()[0].matches?.(passwordFields));
    };
    const options = { capture: true, signal: end.signal };
    for (const type of ["keydown", "beforeinput", "input", "dragstart", "drop", "dragend"]) addEventListener(type, note, options);
    focused().editContext?.addEventListener("textupdate", () => seen.events.add("input"), options);
    for (const root of roots) observer.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
    const text = document.documentElement.textContent;
    return {
      ...followDrag(options),
      report: () => ({
        ...seen,
        events: [...seen.events, ...cancellable.map((each) => (each.defaultPrevented ? `handled ${each.type}` : each.type))],
        rearranged: text !== document.documentElement.textContent,
        opaque: [...within(element)].some((each) => each.matches("canvas, video, iframe, embed, object") || each.shadowRoot),
      }),
      stop: () => (end.abort(), observer.disconnect()),
    };
  }

  function canScroll(each, axis) {
    const [whole, shown] = axis === "y" ? [each.scrollHeight, each.clientHeight] : [each.scrollWidth, each.clientWidth];
    const overflow = (of) => getComputedStyle(of)[axis === "y" ? "overflowY" : "overflowX"];
    if (whole <= shown + 1 || !shown) return false;
    if (each !== document.scrollingElement) return /auto|scroll/.test(overflow(each)) && !(each === document.body && overflow(document.documentElement) === "visible");
    // A page with a modal dialog often locks its scrolling so.
    const own = overflow(document.documentElement);
    return !/hidden|clip/.test(own === "visible" && document.body ? overflow(document.body) : own);
  }

  /** The element if it scrolls, or the largest part of it that does, or the nearest around it. */
  function scrollerOf(axis) {
    const isPage = element === document.documentElement || element === document.body;
    const own = isPage ? document.scrollingElement : element;
    if (own && canScroll(own, axis)) return own;
    const area = (each) => each.clientWidth * each.clientHeight;
    const parts = [...within(element)].filter((each) => canScroll(each, axis) && each.checkVisibility?.({ visibilityProperty: true }) !== false);
    if (parts.length) return parts.reduce((most, each) => (area(each) > area(most) ? each : most));
    for (let each = parent(element); each && each !== document.scrollingElement; each = parent(each)) if (canScroll(each, axis)) return each;
    return null;
  }

  /** As a wheel does: the page may take the event for itself, and otherwise something scrolls. */
  async function scroll(axis, amount, unit) {
    const scroller = scrollerOf(axis);
    const [key, side, size] = axis === "y" ? ["scrollTop", "top", "Height"] : ["scrollLeft", "left", "Width"];
    if (unit === "pixels") {
      const box = element.getBoundingClientRect();
      const middle = (from, to, limit) => (Math.max(from, 0) + Math.min(to, limit)) / 2;
      const [clientX, clientY] = [middle(box.left, box.right, innerWidth), middle(box.top, box.bottom, innerHeight)];
      const hit = element.getRootNode().elementFromPoint(clientX, clientY);
      // What happens to lie in the middle of something that scrolls was not meant.
      const target = scroller && inside(scroller, element) ? scroller : inside(hit, element) ? hit : element;
      const delta = axis === "y" ? { deltaY: amount } : { deltaX: amount };
      const wheel = new WheelEvent("wheel", { ...delta, clientX, clientY, view: window, bubbles: true, cancelable: true, composed: true });
      if (!target.dispatchEvent(wheel)) return { isTaken: true };
    }
    if (!scroller) return null;
    const before = scroller[key];
    const distance = amount * { pixels: 1, screens: scroller[`client${size}`], whole: scroller[`scroll${size}`] }[unit];
    scroller.scrollBy({ [side]: distance, behavior: "instant" });
    const moved = Math.round(scroller[key] - before);
    await draw();
    return { moved, position: Math.round(scroller[key]), length: scroller[`scroll${size}`] - scroller[`client${size}`] };
  }

  /** Waits until the page has heard of a scroll or a move, which it does at its next frame. */
  async function draw() {
    if (!globalThis.__uiqaIdle) return;
    requestAnimationFrame(() => {});
    await __uiqaIdle.wait(20);
  }

  async function bringIntoView() {
    element.scrollIntoView({ block: "center", inline: "nearest", behavior: "instant" });
    await draw();
  }

  /** Scrolls only if need be. Gives the point from the corner of the element's border box. */
  async function reveal(at) {
    const isReached = () => {
      const box = element.getBoundingClientRect();
      const [x, y] = at ? [element.clientLeft + at[0], element.clientTop + at[1]] : [box.width / 2, box.height / 2];
      const hit = element.getRootNode().elementsFromPoint(box.left + x, box.top + y).some((each) => inside(each, element));
      return { x, y, hit };
    };
    if (!isReached().hit) await bringIntoView();
    const { x, y } = isReached();
    return [x, y];
  }

  return { focused, placeCaret, describeFocus, watch, scroll, draw, bringIntoView, reveal }[name](...args);
}
