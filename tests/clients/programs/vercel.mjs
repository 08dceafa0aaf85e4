import { openai } from "@ai-sdk/openai";
import { generateText, stepCountIs, streamText, tool } from "ai";
import { z } from "zod";

const [mode, ...questions] = process.argv.slice(2);
const tide = tool({
  description: "The tide at a port.",
  inputSchema: z.object({ port: z.string() }),
  execute: ({ port }) => `ebbing-at-${port}`,
});
const messages = [];
for (const content of questions) {
  messages.push({ role: "user", content });
  const run = mode === "stream" ? streamText : generateText;
  const result = await run({ model: openai("smart"), tools: { tide }, stopWhen: stepCountIs(5), messages });
  console.log(await result.text);
  messages.push(...(await result.response).messages);
}
