"""Point the `openai` clients at Azure's /score, the one route that it promises.

python examples/openai_client.py http://127.0.0.1:5001/score
"""

import asyncio
import os
import sys
from typing import Any

import openai

KEY = os.environ.get("ENDPOINT_KEY", "none")


def client_for(scoring_uri: str) -> openai.OpenAI:
    def to_score(request: Any) -> None:
        request.url = type(request.url)(scoring_uri)

    http = openai.DefaultHttpxClient(event_hooks={"request": [to_score]})
    return openai.OpenAI(base_url=scoring_uri, api_key=KEY, http_client=http)


def async_client_for(scoring_uri: str) -> openai.AsyncOpenAI:
    async def to_score(request: Any) -> None:
        request.url = type(request.url)(scoring_uri)

    http = openai.DefaultAsyncHttpxClient(event_hooks={"request": [to_score]})
    return openai.AsyncOpenAI(base_url=scoring_uri, api_key=KEY, http_client=http)


async def main(scoring_uri: str) -> None:
    messages = [{"role": "user", "content": "What is the capital of France?"}]
    options = {"model": "any", "messages": messages, "max_completion_tokens": 16}
    print(client_for(scoring_uri).chat.completions.create(**options).choices[0].message.content)
    async with async_client_for(scoring_uri) as client:
        async for chunk in await client.chat.completions.create(**options, stream=True):
            print(chunk.choices[0].delta.content or "", end="", flush=True)
    print()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
