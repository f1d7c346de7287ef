// `node node_fetch.js PROXY URL` prints a page, through a tunnel that Node's own client opens.
const http = require("node:http");
const https = require("node:https");

const [proxy, url] = process.argv.slice(2).map((text) => new URL(text));
const clientFor = ({ protocol }) => (protocol === "https:" ? https : http);
const fail = (why) => {
  console.error(String(why));
  process.exit(1);
};
setTimeout(fail, 5000, "timed out").unref();

const path = `${url.hostname}:${url.port || 443}`;
const headers = { host: path };
if (proxy.username) {
  const login = decodeURIComponent(`${proxy.username}:${proxy.password}`);
  headers["proxy-authorization"] = `Basic ${btoa(login)}`;
}
const options = { host: proxy.hostname, port: proxy.port, servername: "", path, headers };
const tunnel = clientFor(proxy).request({ method: "CONNECT", ...options });
tunnel.on("error", fail).end();
tunnel.on("connect", ({ statusCode }, socket, early) => {
  if (statusCode < 200 || statusCode > 299) fail(`the proxy answered ${statusCode}`);
  socket.unshift(early);
  const through = url.protocol === "https:" ? { socket } : { createConnection: () => socket };
  const request = clientFor(url).get(url, through, (response) => {
    if (response.statusCode !== 200) fail(`the website answered ${response.statusCode}`);
    response.pipe(process.stdout);
  });
  request.on("error", fail);
});
