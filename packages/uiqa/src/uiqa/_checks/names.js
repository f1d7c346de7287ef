// Collects the names that a selector could use: tags, #ids, .classes, attributes and words.
// With `report`, it goes on to pass each new one there. Without, it returns those of this moment.
(report) => {
  const known = new Set();
  const NAME = /[#.]?[\p{L}\p{N}_-]+/gu;
  let fresh = [];

  function note(text) {
    for (const name of text?.match(NAME) ?? []) {
      if (name.length > 80 || known.has(name) || !/\p{L}/u.test(name)) continue;
      known.add(name);
      fresh.push(name);
    }
  }

  function noteAttribute(name, value) {
    note(name);
    if (name === "id") note(`#${value}`);
    if (name === "class") note(value.replace(/\S+/g, ".$&"));
    if (name !== "style" && value.length < 300) note(value);
  }

  const observer = report && new MutationObserver((records) => {
    for (const { type, target, attributeName, addedNodes } of records) {
      if (type === "attributes") noteAttribute(attributeName, target.getAttribute(attributeName) ?? "");
      else if (type === "characterData") visit(target);
      else addedNodes.forEach(visit);
    }
    send();
  });

  function watch(root) {
    observer?.observe(root, { subtree: true, childList: true, attributes: true, characterData: true });
    root.childNodes.forEach(visit);
  }

  function visit(node) {
    if (node.nodeType === Node.TEXT_NODE) return /^(script|style)$/.test(node.parentNode?.localName) || note(node.data);
    if (node.nodeType !== Node.ELEMENT_NODE) return;
    try {
      note(node.localName);
      for (const { name, value } of node.attributes) noteAttribute(name, value);
      const root = node.shadowRoot ?? globalThis[Symbol.for("uiqa.roots")]?.of(node); // From roots.js.
      if (root) watch(root);
      node.childNodes.forEach(visit);
    } catch {} // A form's fields hide the properties that they are named after.
  }

  function send() {
    // A page that makes up names without end is not worth its memory.
    if (known.size > 100_000) observer.disconnect();
    if (fresh.length) report(fresh.join(" "));
    fresh = [];
  }

  if (!report) return watch(document), fresh.join(" ");
  addEventListener("DOMContentLoaded", () => (watch(document), send()), { once: true });
}
