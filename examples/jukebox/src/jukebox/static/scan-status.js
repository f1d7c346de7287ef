import * as api from "./api.js";
import { Component, element } from "./dom.js";
import { count } from "./format.js";

/** The scan button, the progress of a running scan, and the outcome of the last one. */
class ScanStatus extends Component {
  #status = element("p", { role: "status" }, "Scan to pick up changes in the music folder.");
  #progress = element("progress", { ariaLabel: "Scan progress", hidden: true });
  #problems = element("ul", { ariaLabel: "Could not be read", hidden: true });
  #shown = null;

  connectedCallback() {
    const onclick = () => this.attempt(api.startScan);
    const button = element("button", { className: "primary", onclick }, "Scan library");
    this.replaceChildren(button, this.#status, this.#progress, this.#problems);
  }

  load() {
    return this.attempt(async () => {
      const before = this.#shown;
      const { latest } = await api.getScan();
      // An event that arrived meanwhile is at least as new as the answer.
      if (this.#shown === before) this.show(latest);
    });
  }

  show(event) {
    this.#shown = event;
    if (event) this.#status.textContent = summary(event);

    this.#progress.hidden = !["scan.started", "scan.progress"].includes(event?.type);
    if (event?.total) this.#progress.value = event.done / event.total;
    else this.#progress.removeAttribute("value");

    const problems = event?.problems ?? [];
    this.#problems.hidden = problems.length === 0;
    this.#problems.replaceChildren(...problems.map(problemItem));
  }
}

function summary({ type, added, updated, removed, problems, reason }) {
  if (type === "scan.failed") return `Scan failed. ${reason}.`;
  // Screen readers speak each change, so the running count is left to the progress bar.
  if (type !== "scan.finished") return "Scanning…";
  const trouble = problems.length ? `, ${count(problems.length, "problem")}` : "";
  return `Scan finished: ${added} added, ${updated} updated, ${removed} removed${trouble}.`;
}

function problemItem({ path, reason }) {
  return element("li", {}, element("bdi", {}, path === "." ? "Music folder" : path), `: ${reason}`);
}

customElements.define("scan-status", ScanStatus);
