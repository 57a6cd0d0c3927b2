// Usage: node classify.js EXPORT_DIRECTORY < texts.json
import { json } from "node:stream/consumers";
import { pipeline } from "@huggingface/transformers";

const texts = await json(process.stdin);
const classifier = await pipeline("text-classification", process.argv[2], {
  local_files_only: true,
});
const predictions = await classifier(texts);
const { probabilities } = await classifier.model.forward(
  classifier.tokenizer(texts, { padding: true }),
);
console.log(
  JSON.stringify({
    labels: predictions.map((prediction) => prediction.label),
    probabilities: probabilities.tolist(),
  }),
);
