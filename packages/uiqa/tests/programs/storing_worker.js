// A service worker that answers every request with a stale page, and keeps a database open.
const held = indexedDB.open("notes");
if (navigator.userAgent.includes("Firefox")) {  // There a restore would wait 30 s for it to end.
  held.onsuccess = () => (held.result.onversionchange = () => held.result.close());
}
oninstall = () => skipWaiting();
onactivate = (event) => event.waitUntil(clients.claim());
onfetch = (event) => event.respondWith(
  new Response("<title>Stale</title>", {headers: {"Content-Type": "text/html"}}));
