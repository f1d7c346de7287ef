// In a stock Firefox, Playwright inserts the text that no key has through `__pw_bidiInsertText`,
// which edits the document behind the browser's back. React then sees no change, and a rich-text
// editor loses its caret. This has the browser's own editor insert the text.
(() => {
  let theirs = globalThis.__pw_bidiInsertText;
  function ours(data) {
    let field = document.activeElement;
    while (field?.shadowRoot?.activeElement) field = field.shadowRoot.activeElement;
    if (!field || field.matches("iframe, frame")) return theirs(data);
    const options = { data, inputType: "insertText", bubbles: true, cancelable: true, composed: true };
    if (!field.dispatchEvent(new InputEvent("beforeinput", options))) return;
    if (!document.execCommand("insertText", false, data)) return theirs(data);
  }
  Object.defineProperty(globalThis, "__pw_bidiInsertText", { get: () => ours, set: (value) => (theirs = value) });
})();
