// Everything that the page asks of the server. The sign-in cookie carries the token.

import { createClient, EVENT_TYPES } from "./client.js";

const BASE = "/v1";

export class ApiError extends Error {
  constructor(status, detail) {
    super(typeof detail === "string" ? detail : `The server refused the request (${status}).`);
    this.status = status;
  }
}

async function request(method, path, body) {
  const response = await fetch(BASE + path, {
    method,
    headers: body && { "Content-Type": "application/json" },
    body: body && JSON.stringify(body),
  });
  const isJson = response.headers.get("Content-Type")?.startsWith("application/json");
  const answer = isJson && response.status !== 204 ? await response.json() : null;
  if (!response.ok) throw new ApiError(response.status, answer?.detail);
  return answer;
}

const client = createClient({ request, stream: (path) => new EventSource(BASE + path) });

export const { listTracks, getScan, startScan } = client;
export const { listPlaylists, deletePlaylist, removeEntry } = client;
export const createPlaylist = (name) => client.createPlaylist({ name });
export const addEntry = (playlistId, trackId) => client.addEntry(playlistId, { track_id: trackId });

/** Follow events until the returned function is called. `onOpen` runs on each reconnection too. */
export function streamEvents({ onOpen, onEvent, onError }) {
  const source = client.streamEvents();
  source.addEventListener("open", onOpen);
  source.addEventListener("error", onError);
  for (const type of EVENT_TYPES) {
    source.addEventListener(type, ({ data }) => onEvent(JSON.parse(data)));
  }
  return () => source.close();
}
