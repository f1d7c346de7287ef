import * as api from "./api.js";
import { Component, element } from "./dom.js";
import "./playlist-panel.js";
import "./scan-status.js";
import "./track-list.js";

/** The page: connects the panels to each other and to the server's events, and shows errors. */
class JukeboxApp extends Component {
  #alert = element("p", { role: "alert" });
  #scan = element("scan-status");
  #tracks = element("track-list");
  #playlists = element("playlist-panel");
  #stopEvents;

  constructor() {
    super();
    this.addEventListener("failed", ({ detail }) => this.#showError(detail));
    this.addEventListener("click", ({ target }) => {
      if (target.closest("button")) this.#alert.replaceChildren(); // A new try, so a clean slate.
    });
    this.addEventListener("track-chosen", ({ detail }) => this.#playlists.add(detail));
    this.addEventListener("playlist-shown", ({ detail }) => (this.#tracks.playlist = detail));
  }

  connectedCallback() {
    this.replaceChildren(this.#alert, this.#scan, this.#tracks, this.#playlists);
    this.#stopEvents = api.streamEvents({
      // Loading only once the stream is open leaves no gap in which to miss an event.
      onOpen: () => {
        this.#alert.replaceChildren();
        this.#scan.load();
        this.#loadLibrary();
      },
      onEvent: (event) => {
        this.#scan.show(event);
        if (event.type === "scan.finished") this.#loadLibrary();
      },
      // An EventSource never says why it failed. An ordinary request does.
      onError: () => this.attempt(api.getScan),
    });
  }

  disconnectedCallback() {
    this.#stopEvents();
  }

  #loadLibrary() {
    this.#tracks.load();
    this.#playlists.load();
  }

  #showError(error) {
    if (error.status === 401) {
      this.#alert.textContent = "You are not signed in. Open your sign-in link to continue.";
      this.replaceChildren(this.#alert);
    } else if (error instanceof api.ApiError) {
      this.#alert.textContent = error.message;
    } else {
      console.error(error);
      this.#alert.textContent = "The server cannot be reached.";
    }
  }
}

customElements.define("jukebox-app", JukeboxApp);
