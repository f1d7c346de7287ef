// What the components share. Nothing here parses HTML, so a tag or a name can only be text.

/** Build an element with the given properties. Strings among the children become text nodes. */
export function element(tag, properties = {}, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children);
  return node;
}

export class Component extends HTMLElement {
  /** Tell the elements above what happened. */
  notify(type, detail) {
    this.dispatchEvent(new CustomEvent(type, { detail, bubbles: true }));
  }

  /** Run something that calls the server, and report its error as a "failed" event. */
  async attempt(action) {
    try {
      await action();
    } catch (error) {
      this.notify("failed", error);
    }
  }
}
