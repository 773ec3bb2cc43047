// Lists a server's tools with one of the official TypeScript clients, makes some calls, and prints all that as JSON.
const { version, server, calls } = JSON.parse(process.argv[2]);
const modules = {
  1: ["@modelcontextprotocol/sdk/client/index.js", "@modelcontextprotocol/sdk/client/stdio.js"],
  2: ["@modelcontextprotocol/client", "@modelcontextprotocol/client/stdio"],
};
const [{ Client }, { StdioClientTransport }] = modules[version].map((name) => require(name));

async function main() {
  const client = new Client({ name: "test", version: "1" });
  await client.connect(new StdioClientTransport(server));
  try {
    const { tools } = await client.listTools();
    const results = [];
    for (const call of calls) results.push(await client.callTool(call));
    console.log(JSON.stringify({ tools, results }));
  } finally {
    await client.close();
  }
}

main();
