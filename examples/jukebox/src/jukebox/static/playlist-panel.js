import * as api from "./api.js";
import { Component, element } from "./dom.js";
import { duration } from "./format.js";

/** The user's playlists, one at a time. Fires "playlist-shown" with that one, or with null. */
class PlaylistPanel extends Component {
  #name = element("input", {
    ariaLabel: "New playlist name",
    placeholder: "New playlist name",
    required: true,
    pattern: ".*\\S.*",
    maxLength: 100,
  });
  #picker = element("select", {
    ariaLabel: "Current playlist",
    onchange: () => this.#show(Number(this.#picker.value)),
  });
  #controls = element(
    "div",
    { className: "bar", hidden: true },
    this.#picker,
    element("button", { ariaLabel: "Delete playlist", onclick: () => this.#delete() }, "Delete"),
  );
  #entries = element("ol", { ariaLabel: "Playlist entries" });
  #note = element("p", { role: "status" });
  #playlists = [];
  #currentId = null;
  #requests = 0;

  connectedCallback() {
    const onsubmit = (event) => {
      event.preventDefault();
      this.#create();
    };
    const create = element("button", { ariaLabel: "Create playlist" }, "Create");
    const form = element("form", { className: "bar", onsubmit }, this.#name, create);
    const parts = [element("h2", {}, "Playlists"), form, this.#controls, this.#entries, this.#note];
    this.replaceChildren(element("section", { ariaLabel: "Playlists" }, ...parts));
  }

  load() {
    return this.attempt(async () => {
      const request = ++this.#requests;
      const playlists = await api.listPlaylists();
      if (request !== this.#requests) return; // A later change has overtaken this answer.
      this.#playlists = playlists;
      this.#picker.replaceChildren(...playlists.map(({ id, name }) => new Option(name, id)));
      this.#show(this.#currentId);
    });
  }

  add(track) {
    return this.#change(() => api.addEntry(this.#currentId, track.id));
  }

  #create() {
    return this.#change(async () => {
      this.#currentId = (await api.createPlaylist(this.#name.value)).id;
      this.#name.value = "";
    });
  }

  #delete() {
    if (!confirm(`Delete the playlist “${this.#picker.selectedOptions[0].text}”?`)) return;
    this.#name.focus(); // The button may be about to disappear, and the focus with it.
    this.#change(() => api.deletePlaylist(this.#currentId));
  }

  #remove(entry) {
    this.#picker.focus();
    return this.#change(() => api.removeEntry(this.#currentId, entry.id));
  }

  async #change(action) {
    await this.attempt(action);
    await this.load();
  }

  #show(id) {
    const playlist = this.#playlists.find((each) => each.id === id) ?? this.#playlists[0] ?? null;
    this.#currentId = playlist?.id ?? null;
    this.#picker.value = this.#currentId;
    this.#controls.hidden = !playlist;
    const entries = playlist?.entries ?? [];
    this.#entries.replaceChildren(...entries.map((entry, index) => this.#item(entry, index)));
    this.#note.textContent = note(playlist);
    this.notify("playlist-shown", playlist);
  }

  #item(entry, index) {
    const { title } = entry.track;
    const ariaLabel = `Remove entry ${index + 1}, ${title}`;
    const remove = element("button", { ariaLabel, onclick: () => this.#remove(entry) }, "Remove");
    return element("li", {}, element("bdi", {}, title), remove);
  }
}

function note(playlist) {
  if (!playlist) return "Create a playlist, then add to it from the library.";
  if (playlist.entries.length === 0) return "Nothing here yet. Add something from the library.";
  const seconds = playlist.entries.reduce((sum, { track }) => sum + track.seconds, 0);
  return `Total length ${duration(seconds)}`;
}

customElements.define("playlist-panel", PlaylistPanel);
