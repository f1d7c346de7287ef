// Generated from the OpenAPI schema by `python -m jukebox.bindings`. Do not edit.

/**
 * @typedef {object} EntryIn
 * @property {number} track_id
 */

/**
 * @typedef {object} EntryOut
 * @property {number} id
 * @property {TrackOut} track
 */

/**
 * @typedef {object} HTTPValidationError
 * @property {Array<ValidationError>} [detail]
 */

/**
 * @typedef {object} PlaylistIn
 * @property {string} name
 */

/**
 * @typedef {object} PlaylistOut
 * @property {number} id
 * @property {string} name
 * @property {Array<EntryOut>} entries
 */

/**
 * A file or folder that a scan could not read.
 * @typedef {object} Problem
 * @property {string} path
 * @property {string} reason
 */

/**
 * @typedef {object} ScanFailed
 * @property {"scan.failed"} [type]
 * @property {string} reason
 */

/**
 * @typedef {object} ScanFinished
 * @property {"scan.finished"} [type]
 * @property {number} [added]
 * @property {number} [updated]
 * @property {number} [removed]
 * @property {Array<Problem>} [problems]
 */

/**
 * @typedef {object} ScanProgress
 * @property {"scan.progress"} [type]
 * @property {number} done
 * @property {number} total
 */

/**
 * @typedef {object} ScanStarted
 * @property {"scan.started"} [type]
 */

/**
 * @typedef {object} ScanStatus
 * @property {ScanStarted | ScanProgress | ScanFinished | ScanFailed | null} latest The last scan event since the server started.
 */

/**
 * @typedef {object} TrackOut
 * @property {number} id
 * @property {string} path
 * @property {string} title
 * @property {string | null} artist
 * @property {string | null} album
 * @property {number | null} disc
 * @property {number | null} number
 * @property {number} seconds
 * @property {number | null} cover_id The picture is at `/covers/{cover_id}`.
 */

/**
 * @typedef {object} TrackPage
 * @property {number} total How many tracks match, on all pages together.
 * @property {Array<TrackOut>} items
 */

/**
 * @typedef {object} ValidationError
 * @property {Array<string | number>} loc
 * @property {string} msg
 * @property {string} type
 * @property {unknown} [input]
 * @property {object} [ctx]
 */

/**
 * @typedef {object} Transport
 * @property {(method: string, path: string, body?: object) => Promise<any>} request
 * @property {(path: string) => EventSource} stream
 */

export const EVENT_TYPES = ["scan.failed", "scan.finished", "scan.progress", "scan.started"];

/** @param {Transport} transport */
export const createClient = (transport) => ({
  /**
   * Tracks in album order, with every word of `q` in their title, artist or album.
   * @param {object} [query]
   * @param {string} [query.q]
   * @param {number} [query.limit]
   * @param {number} [query.offset]
   * @returns {Promise<TrackPage>}
   */
  listTracks: (query) =>
    transport.request("GET", "/tracks" + "?" + new URLSearchParams(query)),

  /**
   * @param {number} coverId
   * @returns {Promise<unknown>}
   */
  getCover: (coverId) =>
    transport.request("GET", "/covers/" + encodeURIComponent(coverId)),

  /**
   * @returns {Promise<Array<PlaylistOut>>}
   */
  listPlaylists: () =>
    transport.request("GET", "/playlists"),

  /**
   * @param {PlaylistIn} body
   * @returns {Promise<PlaylistOut>}
   */
  createPlaylist: (body) =>
    transport.request("POST", "/playlists", body),

  /**
   * @param {number} playlistId
   * @returns {Promise<PlaylistOut>}
   */
  getPlaylist: (playlistId) =>
    transport.request("GET", "/playlists/" + encodeURIComponent(playlistId)),

  /**
   * @param {number} playlistId
   * @returns {Promise<null>}
   */
  deletePlaylist: (playlistId) =>
    transport.request("DELETE", "/playlists/" + encodeURIComponent(playlistId)),

  /**
   * @param {number} playlistId
   * @param {EntryIn} body
   * @returns {Promise<EntryOut>}
   */
  addEntry: (playlistId, body) =>
    transport.request("POST", "/playlists/" + encodeURIComponent(playlistId) + "/entries", body),

  /**
   * @param {number} playlistId
   * @param {number} entryId
   * @returns {Promise<null>}
   */
  removeEntry: (playlistId, entryId) =>
    transport.request("DELETE", "/playlists/" + encodeURIComponent(playlistId) + "/entries/" + encodeURIComponent(entryId)),

  /**
   * Where scanning stands, for a client that was not listening.
   * @returns {Promise<ScanStatus>}
   */
  getScan: () =>
    transport.request("GET", "/scan"),

  /**
   * Scan the music folder, now or after the scan that is running.
   * @returns {Promise<null>}
   */
  startScan: () =>
    transport.request("POST", "/scan"),

  /**
   * Every event from now on, named by its `type`.
   * @returns {EventSource}
   */
  streamEvents: () =>
    transport.stream("/events"),
});
