"""Every endpoint that is not a conversation. A forwarded one needs only its row here."""

from typing import Annotated

from msgspec import Meta

from providers.wire.embeddings import in_batches
from providers.wire.endpoints import audio, embed_content, images, text
from providers.wire.endpoints.endpoint import Endpoint, Forwarded, Translated, Translation
from providers.wire.json import Shape


class _EmbeddingRequest(Shape):
    input: Annotated[str, Meta(min_length=1)] | text.Filled


EMBEDDINGS = Translated(
    name="embeddings",
    shape=_EmbeddingRequest,
    translate=lambda protocol, body, destination: Translation(in_batches(protocol, body, destination)),
)
EMBED_CONTENT = Translated(name="embeddings", shape=embed_content.OneRequest, translate=embed_content.translate_one)
BATCH_EMBED_CONTENTS = Translated(
    name="embeddings", shape=embed_content.BatchRequest, translate=embed_content.translate_batch
)

RERANK = Forwarded(
    name="rerank", path="/rerank", shape=text.RerankRequest, measure=text.measure_rerank, check=text.check_rerank
)
FORWARDED = (
    Forwarded(
        name="completions",
        path="/completions",
        shape=text.CompletionRequest,
        measure=text.measure_completion,
        check=text.check_completion,
        events=text.COMPLETION_EVENTS,
    ),
    Forwarded(
        name="images",
        path="/images/generations",
        shape=images.ImageRequest,
        measure=images.measure,
        check=images.check,
        events=images.events("image_generation"),
    ),
    Forwarded(
        name="image_edits",
        path="/images/edits",
        shape=images.ImageRequest,
        takes_form=True,
        measure=images.measure,
        check=images.check,
        events=images.events("image_edit"),
    ),
    Forwarded(
        name="speech",
        path="/audio/speech",
        shape=audio.SpeechRequest,
        measure=audio.measure_speech,
        check=audio.check_speech,
        events=audio.SPEECH_EVENTS,
        gives_audio=True,
    ),
    *(
        Forwarded(
            name=name,
            path=f"/audio/{name}",
            shape=audio.TranscriptionRequest,
            takes_form=True,
            measure=audio.measure_transcription,
            check=audio.check_transcript,
            events=audio.TRANSCRIPT_EVENTS,
            text_formats=("text", "srt", "vtt"),
        )
        for name in ("transcriptions", "translations")
    ),
    Forwarded(
        name="moderations",
        path="/moderations",
        shape=text.ModerationRequest,
        default_model="omni-moderation-latest",  # OpenAI's, whose own examples name no model
        measure=text.measure_moderation,
        check=text.check_moderation,
    ),
    RERANK,
)
ENDPOINTS: tuple[Endpoint, ...] = (EMBEDDINGS, *FORWARDED)
