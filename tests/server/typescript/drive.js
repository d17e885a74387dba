// Takes a memory through its life with both generations of the official client, over stdio and over HTTP.
// Usage: node drive.js URL TOKEN COMMAND...
import assert from "node:assert/strict";
import * as second from "@modelcontextprotocol/client";
import { StdioClientTransport as SecondStdio } from "@modelcontextprotocol/client/stdio";
import { Client } from "@modelcontextprotocol/sdk/client/index.js";
import { StdioClientTransport } from "@modelcontextprotocol/sdk/client/stdio.js";
import { StreamableHTTPClientTransport } from "@modelcontextprotocol/sdk/client/streamableHttp.js";

const [url, token, command, ...args] = process.argv.slice(2);
const http = [new URL(url), { requestInit: { headers: { Authorization: `Bearer ${token}` } } }];
const stdio = { command, args, env: process.env };
const ways = {
  "1 stdio": [Client, new StdioClientTransport(stdio)],
  "1 http": [Client, new StreamableHTTPClientTransport(...http)],
  "2 stdio": [second.Client, new SecondStdio(stdio)],
  "2 http": [second.Client, new second.StreamableHTTPClientTransport(...http)],
};

for (const [way, [Kind, transport]] of Object.entries(ways)) {
  const client = new Kind({ name: "test", version: "1" });
  await client.connect(transport);
  const { tools } = await client.listTools();
  assert.deepEqual(tools.map((tool) => tool.name), ["remember", "recall", "revise", "forget"]);
  const call = async (name, given) => (await client.callTool({ name, arguments: given })).structuredContent;

  const { id } = await call("remember", { text: "I'm allergic to peanuts", metadata: '{"topic": "health"}' });
  await call("revise", { id, text: "I'm allergic to sésame 🌱" });
  const { memories } = await call("recall", { query: "what should I avoid eating?", k: "1" });
  assert.deepEqual([memories[0].text, memories[0].metadata], ["I'm allergic to sésame 🌱", { topic: "health" }]);
  assert.ok((await client.callTool({ name: "recall", arguments: { speeker: "Ada" } })).isError);
  assert.equal((await call("forget", { ids: JSON.stringify([id]) })).forgotten, 1);
  await client.close();
  console.log(way);
}
