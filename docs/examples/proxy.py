"""An application on the official client. Only its base URL has changed. usage: proxy.py FILE QUESTION"""

import os
import sys
from pathlib import Path

from openai import OpenAI
from openai.types.chat import ChatCompletionMessageParam

client = OpenAI(base_url=os.environ.get("H2S_URL", "http://localhost:8787") + "/v1", api_key="the upstream's key")
model = client.models.list().data[0].id
messages: list[ChatCompletionMessageParam] = [
    {"role": "system", "content": Path(sys.argv[1]).read_text(encoding="utf-8")},
    {"role": "user", "content": sys.argv[2]},
]

response = client.chat.completions.with_raw_response.create(model=model, messages=messages, max_tokens=20)
print(response.headers["x-h2s"])
print(response.parse().choices[0].message.content)

for chunk in client.chat.completions.create(model=model, messages=messages, max_tokens=20, stream=True):
    print("".join(choice.delta.content or "" for choice in chunk.choices), end="", flush=True)
