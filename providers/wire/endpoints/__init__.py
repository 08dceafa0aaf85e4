"""The endpoints other than conversations: embeddings, completions, images, audio, moderations and rerank."""
