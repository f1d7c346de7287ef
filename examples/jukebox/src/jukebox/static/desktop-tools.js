import * as api from "./api.js";
import { Component, element } from "./dom.js";
import { count } from "./format.js";

/** What the desktop window adds. In a browser, where there is no bridge, it stays empty. */
class DesktopTools extends Component {
  #note = element("p", { role: "status" });

  connectedCallback() {
    if (window.pywebview?.api?.music_folder) this.#show();
    else addEventListener("pywebviewready", () => this.#show(), { once: true });
  }

  async #show() {
    this.#note.textContent = `Music folder: ${await pywebview.api.music_folder()}`;
    const button = element("button", { onclick: () => this.#import() }, "Import files");
    this.replaceChildren(element("div", { className: "bar" }, button, this.#note));
  }

  async #import() {
    try {
      const names = await pywebview.api.import_files();
      this.#note.textContent = `Imported ${count(names.length, "file")}.`;
      if (names.length) await api.startScan();
    } catch (error) {
      this.#note.textContent = `The import failed: ${error.message}`;
    }
  }
}

customElements.define("desktop-tools", DesktopTools);
