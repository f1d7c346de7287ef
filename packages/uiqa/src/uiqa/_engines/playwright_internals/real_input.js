// In a stock WebKit, Playwright ends each mouse and key action in a call to `__pwWebViewInput`,
// which dispatches a synthetic event. This has those calls ask for a real one instead, and wait for
// it to arrive. Playwright's own waiting and hit testing go on as before.
(() => {
  const input = globalThis.__pwWebViewInput;
  if (!input || input.isReal) return;
  input.isReal = true;

  const PATIENCE = 400; // A native menu or a disabled control may swallow the event.
  const later = setTimeout.bind(globalThis);
  const waiting = new Map();
  let origin = null; // Where this document's corner is on the screen.
  let pointer = null; // Where the pointer is in this document.
  let clicks = 1;

  function onEvent(event) {
    if (!event.isTrusted) return;
    if (event.type === "pointermove") {
      origin = [event.screenX - event.clientX, event.screenY - event.clientY];
      pointer = [event.clientX, event.clientY];
    }
    waiting.get(event.type)?.();
  }
  for (const type of ["pointermove", "pointerdown", "pointerup", "keydown", "keyup"]) {
    addEventListener(type, onEvent, true);
  }
  // While something is dragged and dropped, the page gets these in place of the pointer's events.
  function onDrag(event) {
    if (!event.isTrusted) return;
    if (event.type === "dragend") {
      seemsPressed = true;
      return waiting.get("pointerup")?.();
    }
    pointer = [event.clientX, event.clientY];
    waiting.get("pointermove")?.();
  }
  for (const type of ["dragenter", "dragover", "dragend"]) addEventListener(type, onDrag, true);
  // After a drop, WebKit believes that the button is still down, and omits the next `pointerdown`.
  let seemsPressed = false;
  function onPress(event) {
    if (!event.isTrusted) return;
    const isOwed = seemsPressed && event.type === "mousedown";
    seemsPressed = false;
    if (!isOwed) return;
    const names = "bubbles cancelable composed view button buttons clientX clientY screenX screenY altKey ctrlKey metaKey shiftKey";
    const same = Object.fromEntries(names.split(" ").map((name) => [name, event[name]]));
    event.composedPath()[0].dispatchEvent(new PointerEvent("pointerdown", { ...same, pointerId: 1, pointerType: "mouse", isPrimary: true }));
    waiting.get("pointerdown")?.();
  }
  for (const type of ["pointerdown", "mousedown"]) addEventListener(type, onPress, true);
  // GTK goes by the clock, and our clicks are both quicker and less even than a person's. So a
  // `dblclick` that nobody asked for is dropped, and one that fails to come is made up below.
  let hasDoubled = false;
  function onDoubleClick(event) {
    if (clicks === 2) hasDoubled = true;
    else if (event.isTrusted) event.stopImmediatePropagation();
  }
  addEventListener("dblclick", onDoubleClick, true);

  async function send(type, ...action) {
    const arrived = new Promise((resolve) => waiting.set(type, resolve));
    const sent = __uiqaInput(...action).then(() => new Promise((resolve) => later(resolve, PATIENCE)));
    await Promise.race([arrived, sent]);
  }

  // Playwright sends the parts of a click all at once.
  let queue = Promise.resolve();
  const inTurn = (step) => (parameters) => {
    const result = queue.then(() => step(parameters));
    queue = result.catch(() => {});
    return result;
  };

  const isAt = (x, y) => pointer && Math.abs(pointer[0] - x) <= 1 && Math.abs(pointer[1] - y) <= 1;

  async function findOrigin(guess) {
    const noFrames = new CSSStyleSheet(); // One under the pointer would keep the event from us.
    noFrames.replaceSync("iframe, frame { pointer-events: none !important }");
    document.adoptedStyleSheets = [...document.adoptedStyleSheets, noFrames];
    const middle = ["move", screenX + outerWidth / 2, screenY + outerHeight / 2];
    for (const move of [guess, middle]) if (!origin) await send("pointermove", ...move);
    document.adoptedStyleSheets = document.adoptedStyleSheets.filter((sheet) => sheet !== noFrames);
  }

  // Each frame on the way to the point is told. The top one moves the pointer, and the others wait.
  async function reach({ x, y }) {
    if (window !== top) {
      for (let tries = 0; !isAt(x, y) && tries < 20; tries++) {
        await new Promise((resolve) => later(resolve, PATIENCE / 20));
      }
      return;
    }
    // The first guess puts all the window's chrome above the page. An event corrects it.
    const move = () => {
      const [left, top] = origin ?? [screenX, screenY + outerHeight - innerHeight];
      return ["move", Math.floor(left + x), Math.floor(top + y)];
    };
    const isFrame = document.elementFromPoint(x, y)?.matches("iframe, frame");
    if (!origin) await findOrigin(move());
    if (isFrame) {
      pointer = null;
      await __uiqaInput(...move());
    }
    for (let tries = 0; !isFrame && !isAt(x, y) && tries < 2; tries++) await send("pointermove", ...move());
  }

  let held = null; // The number, within its series, of the click whose button is down.
  async function release(button) {
    held = null;
    await send("pointerup", "mouseup", button);
  }

  // Playwright follows "mouseup" with "click", and perhaps "dblclick". The button is let go at the
  // last of these, after which the page may be gone.
  const synthesize = input.mouseEvent.bind(input);
  input.mouseEvent = inTurn(async (parameters) => {
    const { type, x, y, button, clickCount } = parameters;
    if (type === "mousedown") {
      if (held !== null && clickCount > 1) await release(button);
      await reach({ x, y });
      held = clicks = clickCount;
      hasDoubled = false;
      return send("pointerdown", "mousedown", button);
    }
    const last = { 0: /^mouseup$/, 2: /^dblclick$/ }[clickCount] ?? /^(aux)?click$/;
    if (last.test(type) && (held === null ? clickCount < 2 : held === clickCount)) await release(button);
    if (type !== "dblclick") return;
    await new Promise((resolve) => later(resolve));
    if (!hasDoubled) await synthesize(parameters);
  });
  input.mouseMove = inTurn(reach);
  input.clearHover = () => {};
  // Playwright's own sets a field's value, which React and its like take for no change.
  const setText = input.insertText.bind(input);
  input.insertText = inTurn((text) => document.execCommand("insertText", false, text) || setText(text));
  // Enter may submit a form, after which no page would be left to let the key go. So it is pressed
  // and released in one move, unless it turns out to be held.
  let enter = null;
  const pressEnter = (action) => enter && ((enter = null), send("keydown", action, "Enter"));
  input.keydown = inTurn(async ({ key }) => {
    await pressEnter("keydown");
    if (key !== "Enter") return send("keydown", "keydown", key);
    const own = (enter = {});
    later(inTurn(() => enter === own && pressEnter("keydown")), PATIENCE);
  });
  input.keyup = inTurn(async ({ key }) => {
    if (enter && key === "Enter") return pressEnter("key");
    await pressEnter("keydown");
    return send("keyup", "keyup", key);
  });
})();
