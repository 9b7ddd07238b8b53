// A whole OVERMIND client on nothing but an AMQP library. See docs/protocol.md.
//
//   OVERMIND_BROKER=amqp://... node client.js MODEL_FILE [VAR=STATE]...

import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import amqp from "amqplib";

const EXCHANGE = "overmind.v1";
const REPEAT_MS = 1000;
const PATIENCE_MS = 10_000;

async function open(url) {
  const connection = await amqp.connect(url, { noDelay: true });
  const channel = await connection.createChannel();
  const address = `client.${randomUUID()}`;
  const queue = `${EXCHANGE}.${address}`;
  const listeners = new Map();
  const transfers = new Map();

  function receive({ content, properties: { headers } }) {
    if (headers?.transfer) {
      const parts = [...(transfers.get(headers.transfer) ?? []), content];
      transfers.set(headers.transfer, parts);
      if (parts.length < headers.parts) return;
      transfers.delete(headers.transfer);
      content = Buffer.concat(parts);
    }
    const reply = JSON.parse(content);
    listeners.get(reply.id)?.(reply);
  }

  await channel.assertExchange(EXCHANGE, "direct", { durable: true });
  await channel.assertQueue(queue, { exclusive: true, durable: false });
  await channel.bindQueue(queue, EXCHANGE, address);
  await channel.consume(queue, receive, { noAck: true });

  // Any message may be lost, so a request is repeated until its last reply has come.
  const ask = (type, fields) =>
    new Promise((resolve, reject) => {
      const id = randomUUID();
      const body = Buffer.from(JSON.stringify({ version: 1, type, id, reply_to: address, ...fields }));
      const send = () => channel.publish(EXCHANGE, "overseer", body, { contentType: "application/json" });
      const repeating = setInterval(send, REPEAT_MS);
      const silence = setTimeout(() => listeners.get(id)({ type: "refused", message: "No overseer answers." }), PATIENCE_MS);
      listeners.set(id, (reply) => {
        if (reply.type === "pending") return silence.refresh();
        clearInterval(repeating);
        clearTimeout(silence);
        listeners.delete(id);
        return reply.type === "refused" ? reject(new Error(reply.message)) : resolve(reply);
      });
      send();
    });

  return { ask, close: () => connection.close() };
}

const [file, ...findings] = process.argv.slice(2);
const evidence = Object.fromEntries(findings.map((finding) => finding.split(/=(.*)/s, 2)));
const service = await open(process.env.OVERMIND_BROKER);
try {
  await service.ask("upload_model", { name: "node-example", content: readFileSync(file).toString("base64") });
  const { result } = await service.ask("submit", { job: randomUUID(), model: "node-example", query: { evidence, time: 5 } });
  console.log(JSON.stringify(result));
} catch (error) {
  console.error(error.message);
  process.exitCode = 1;
} finally {
  await service.close();
}
