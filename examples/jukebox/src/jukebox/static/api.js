// Everything that the page asks of the server. The sign-in cookie carries the token.

const BASE = "/v1";
const EVENT_TYPES = ["scan.started", "scan.progress", "scan.finished", "scan.failed"];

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

export const listTracks = (query) => request("GET", `/tracks?${new URLSearchParams(query)}`);

export const listPlaylists = () => request("GET", "/playlists");
export const createPlaylist = (name) => request("POST", "/playlists", { name });
export const deletePlaylist = (playlistId) => request("DELETE", `/playlists/${playlistId}`);
export const addEntry = (playlistId, trackId) =>
  request("POST", `/playlists/${playlistId}/entries`, { track_id: trackId });
export const removeEntry = (playlistId, entryId) =>
  request("DELETE", `/playlists/${playlistId}/entries/${entryId}`);

export const getScan = () => request("GET", "/scan");
export const startScan = () => request("POST", "/scan");

/** Follow events until the returned function is called. `onOpen` runs on each reconnection too. */
export function streamEvents({ onOpen, onEvent, onError }) {
  const source = new EventSource(`${BASE}/events`);
  source.addEventListener("open", onOpen);
  source.addEventListener("error", onError);
  for (const type of EVENT_TYPES) {
    source.addEventListener(type, ({ data }) => onEvent(JSON.parse(data)));
  }
  return () => source.close();
}
