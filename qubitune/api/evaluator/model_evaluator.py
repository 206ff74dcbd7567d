"""A vision-language model at an OpenAI-compatible endpoint, as an evaluator."""

import asyncio
import base64
import hashlib
import json
import math
import os
import ssl
from collections.abc import Sequence
from functools import cache
from typing import Any

import httpx

from qubitune.api.evaluator.model_question import answer_format, prompt_of, read_answer
from qubitune.api.figures.figure import Figure
from qubitune.api.figures.results import panels_of, stored_traces
from qubitune.engine.core.evaluator import Judgement
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.knowledge import Knowledge
from qubitune.model.session.action import Action
from qubitune.model.session.evaluation import MODEL_PREFIX, Exchange
from qubitune.tasks.task import Evidence

KEY_VARIABLE = "QUBITUNE_MODEL_KEY"
_DRAWING_S = 60.0
_MAX_REPLY_BYTES = 1_000_000
_ANSWER_KEPT = 4000


def drawn(traces: Sequence[Evidence], title: str) -> bytes:
    """A PNG with no word of the task's own status."""
    return Figure(title=title, panels=panels_of(traces)).png()


class ModelEvaluator:
    """`url` is the base, such as http://127.0.0.1:8000/v1. With `shadow` it only records.

    A `temperature` of None is left out of the request, as is one that the model refuses.
    The key is read from the environment for each request, so that no copy of this object has it.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        shadow: bool = False,
        timeout_s: float = 120.0,
        temperature: float | None = 0,
    ) -> None:
        self._url = _checked(url)
        if not (model.strip() and model.isprintable() and len(model) <= 150):
            raise BadInputError([Problem("--model", "must be the model's name at the endpoint")])
        if not 0 < timeout_s < math.inf:
            raise BadInputError([Problem("--model-timeout", "must be above 0 seconds")])
        if temperature is not None and not 0 <= temperature <= 2:
            raise BadInputError([Problem("--model-temperature", "must be from 0 to 2, or none")])
        _key()
        self._temperature = temperature
        self._model, self._timeout_s = model, timeout_s
        self.name, self.shadow = MODEL_PREFIX + model, shadow
        self.timeout_seconds = timeout_s + _DRAWING_S

    async def assess(self, action: Action, knowledge: Knowledge, raw_data: str) -> Judgement:
        traces = await asyncio.to_thread(lambda: stored_traces(RawStore(raw_data), action))
        if not traces:
            return Judgement()
        judgement = await self.judge(traces, knowledge)
        said, own = judgement.assessment, action.result
        if said and own and said.status == own.status and own.suggested_range:
            # Where both see the same fault, the fit knows better than a picture where to look.
            said = said.model_copy(update={"suggested_range": own.suggested_range})
        return judgement._replace(assessment=said)

    async def judge(self, traces: Sequence[Evidence], knowledge: Knowledge) -> Judgement:
        """The model is shown these traces and the task's page, and nothing else."""
        figure = await asyncio.to_thread(drawn, traces, knowledge.name)
        prompt = prompt_of(knowledge)
        exchange = Exchange(
            model=self._model,
            prompt_sha256=hashlib.sha256(prompt.encode()).hexdigest(),
            figure_sha256=hashlib.sha256(figure).hexdigest(),
            knowledge_sha256=knowledge.sha256,
        )
        image = {"url": f"data:image/png;base64,{base64.b64encode(figure).decode()}"}
        content = [{"type": "image_url", "image_url": image}, {"type": "text", "text": prompt}]
        request = {
            "model": self._model,
            "messages": [{"role": "user", "content": content}],
            "response_format": answer_format(knowledge),
        }
        try:
            text = _without_key(await self._ask(request))
        except TimeoutError:
            return Judgement(error=f"it timed out after {self._timeout_s:g} s", exchange=exchange)
        except httpx.HTTPError as error:
            why = f"the endpoint failed: {_without_key(str(error)) or type(error).__name__}"
            return Judgement(error=why, exchange=exchange)
        exchange = exchange.model_copy(update={"answer": text[:_ANSWER_KEPT]})
        try:
            return Judgement(read_answer(text, knowledge), exchange=exchange)
        except ValueError as error:
            return Judgement(error=f"its answer is malformed: {error}", exchange=exchange)

    async def _ask(self, request: dict[str, Any]) -> str:
        sampling = {} if self._temperature is None else {"temperature": self._temperature}
        headers = {"Authorization": f"Bearer {key}"} if (key := _key()) else {}
        trust, body = await asyncio.to_thread(_system_trust), bytearray()
        # No redirect and no proxy from the environment: figures go only where the user said.
        async with (
            httpx.AsyncClient(
                verify=trust, trust_env=False, follow_redirects=False, timeout=None
            ) as client,
            asyncio.timeout(self._timeout_s),
            client.stream("POST", self._url, json=request | sampling, headers=headers) as reply,
        ):
            async for chunk in reply.aiter_bytes():
                if len(body := body + chunk) > _MAX_REPLY_BYTES:
                    raise httpx.HTTPError("its reply is over 1 MB")
        if sampling and reply.status_code in (400, 422) and b"temperature" in body.lower():
            self._temperature = None
            return await self._ask(request)
        if reply.status_code in (401, 403):  # These replies often quote a part of the key.
            raise httpx.HTTPError(f"HTTP {reply.status_code}; check {KEY_VARIABLE}")
        if not reply.is_success:
            said = _without_key(body.decode(errors="replace"))[:300]
            raise httpx.HTTPError(f"HTTP {reply.status_code} {said!r}")
        try:
            text: str = json.loads(body)["choices"][0]["message"]["content"]
            return text.encode(errors="replace").decode()
        except (ValueError, LookupError, TypeError, AttributeError):
            raise httpx.HTTPError("its reply is not a chat completion with a text") from None


@cache
def _system_trust() -> ssl.SSLContext:
    return ssl.create_default_context()


def _key() -> str:
    key = os.environ.get(KEY_VARIABLE, "").strip()
    if not (key.isascii() and key.isprintable()):
        raise BadInputError([Problem(KEY_VARIABLE, "must be one line of ASCII")])
    return key


def _without_key(text: str) -> str:
    return text.replace(key, "[key]") if (key := _key()) else text


def _checked(url: str) -> str:
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        parts = httpx.URL()
    if parts.scheme not in ("http", "https") or not parts.host:
        raise BadInputError([Problem("--model-url", "must be like http://127.0.0.1:8000/v1")])
    if parts.userinfo or parts.query or parts.fragment:
        message = f"takes no password, query or fragment; a key goes in {KEY_VARIABLE}"
        raise BadInputError([Problem("--model-url", message)])
    return str(parts).rstrip("/").removesuffix("/chat/completions") + "/chat/completions"
