// An OpenID provider that takes any name and password. It demands PKCE, and its access tokens soon expire.
console.info = console.warn = () => {};
const { Provider } = require("oidc-provider");

const [port, host] = process.argv.slice(2);
const client = {
  client_id: "skillhost",
  client_secret: "a client secret",
  redirect_uris: [`${host}/connect/callback/example`],
  grant_types: ["authorization_code", "refresh_token"],
};
const settings = { clients: [client], pkce: { required: () => true }, rotateRefreshToken: true, ttl: { AccessToken: 6 } };
const provider = new Provider(`http://127.0.0.1:${port}`, settings);
let refreshes = 0;
provider.on("refresh_token.consumed", () => refreshes++);
provider.use((context, next) => (context.path === "/refreshes" ? (context.body = [refreshes]) : next()));
provider.listen(port, "127.0.0.1", () => console.log("ready"));
