import * as api from "./api.js";
import { Component, element } from "./dom.js";
import { count, duration } from "./format.js";

const PAGE_SIZE = 100;

/** The searchable table of tracks. Fires "track-chosen" when one should join the playlist. */
class TrackList extends Component {
  #total = element("p", { role: "status" });
  #search = element("input", {
    type: "search",
    ariaLabel: "Search tracks",
    placeholder: "Search title, artist or album",
    maxLength: 100,
    oninput: () => this.load(),
  });
  #rows = element("tbody");
  #table = element("table", { ariaLabel: "Tracks", hidden: true }, tableHead(), this.#rows);
  #empty = element("p", { className: "empty", hidden: true });
  #more = element(
    "button",
    { hidden: true, onclick: () => this.load(this.#rows.children.length) },
    "Show more",
  );
  #playlist = null;
  #requests = 0;

  connectedCallback() {
    const title = element("h2", {}, "Library");
    const bar = element("div", { className: "bar" }, title, this.#total, this.#search);
    this.replaceChildren(
      element("section", { ariaLabel: "Library" }, bar, this.#table, this.#empty, this.#more),
    );
  }

  /** The playlist that tracks are added to. With none, the buttons are off. */
  set playlist(playlist) {
    this.#playlist = playlist;
    for (const button of this.#rows.querySelectorAll("button")) button.disabled = !playlist;
  }

  load(offset = 0) {
    return this.attempt(async () => {
      const request = ++this.#requests;
      const q = this.#search.value.trim();
      const { total, items } = await api.listTracks({ q, offset, limit: PAGE_SIZE });
      if (request !== this.#requests) return; // A later search has overtaken this one.

      if (offset === 0) this.#rows.replaceChildren();
      this.#rows.append(...items.map((track) => this.#row(track)));
      this.#total.textContent = count(total, "track");
      this.#table.hidden = total === 0;
      this.#empty.hidden = total > 0;
      this.#empty.textContent = q ? "Nothing matches your search." : "The library is empty.";
      this.#more.hidden = this.#rows.children.length >= total;
    });
  }

  #row(track) {
    const add = element(
      "button",
      {
        ariaLabel: `Add ${track.title} to playlist`,
        disabled: !this.#playlist,
        onclick: () => this.notify("track-chosen", track),
      },
      "Add",
    );
    return element(
      "tr",
      {},
      element("th", { scope: "row" }, element("bdi", {}, track.title)),
      element("td", {}, element("bdi", {}, track.artist ?? "—")),
      element("td", {}, ...cover(track), element("bdi", {}, track.album ?? "—")),
      element("td", {}, duration(track.seconds)),
      element("td", {}, add),
    );
  }
}

function cover({ cover_id: id }) {
  return id ? [element("img", { className: "cover", src: `/v1/covers/${id}`, alt: "" })] : [];
}

function tableHead() {
  const names = ["Title", "Artist", "Album", "Length", "Playlist"];
  const cells = names.map((name) => element("th", { scope: "col" }, name));
  return element("thead", {}, element("tr", {}, ...cells));
}

customElements.define("track-list", TrackList);
