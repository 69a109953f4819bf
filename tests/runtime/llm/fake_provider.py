"""A local server that answers as OpenAI, Anthropic and Ollama do, from a script."""

import json
import re
import select
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = "sk-test-0123456789abcdef"
# A reply that never comes.
HANG = object()


@dataclass
class Says:
    text: str = ""
    calls: list = field(default_factory=list)
    ending: str | None = None
    # More fields of a chat completion's message.
    more: dict = field(default_factory=dict)
    # Called after a stream's second event. Unless it gives True, the stream breaks off there.
    pause: object = None


@dataclass
class Fails:
    status: int
    message: str = "try again later"
    headers: dict = field(default_factory=dict)


def calls(tool, **arguments):
    return Says(calls=[(tool, arguments)])


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def texts(self):
        """The content of each message, in OpenAI's shape."""
        return [message["content"] for message in self.body["messages"]]


class FakeProvider(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.streams = True
        self.hanging, self.hung_up = threading.Event(), threading.Event()
        self.script("Hello.")
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def script(self, *replies):
        """The last reply repeats."""
        self._replies = [Says(reply) if isinstance(reply, str) else reply for reply in replies]

    def next_reply(self):
        return self._replies.pop(0) if len(self._replies) > 1 else self._replies[0]

    def variables(self, provider):
        return {
            "openai": {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"{self.url}/v1"},
            "anthropic": {
                "DAL_LLM_PRIMARY": "anthropic",
                "ANTHROPIC_API_KEY": KEY,
                "ANTHROPIC_BASE_URL": self.url,
                "ANTHROPIC_MODEL": "claude-haiku-4-5",
            },
            "ollama": {
                "DAL_LLM_PRIMARY": "ollama",
                "DAL_OLLAMA_KEY": KEY,
                "DAL_OLLAMA_ENDPOINT": f"{self.url}/api/generate",
                "DAL_OLLAMA_MODEL": "llama3.2",
            },
            "kimi": {
                "DAL_LLM_PRIMARY": "kimi",
                "DAL_AI_KEY": KEY,
                "DAL_AI_ENDPOINT": f"{self.url}/v1/chat/completions",
                "DAL_AI_MODEL": "kimi-k2",
            },
            "deepseek": {
                "DAL_LLM_PRIMARY": "deepseek",
                "DAL_DEEPSEEK_KEY": KEY,
                "DAL_DEEPSEEK_ENDPOINT": f"{self.url}/v1",
                "DAL_DEEPSEEK_MODEL": "deepseek-v4-flash",
            },
        }[provider]

    def close(self):
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        path = self.path.partition("?")[0]
        headers = {name.lower(): value for name, value in self.headers.items()}
        self.server.requests.append(Request(path, headers, body))
        reply = self.server.next_reply() if path in SHAPES else Fails(404, "no such route")
        if reply is HANG:
            self.server.hanging.set()
            if select.select([self.connection], [], [], 60)[0]:
                self.server.hung_up.set()
        elif isinstance(reply, Fails):
            error = {"type": "error", "error": {"message": reply.message}}
            self.respond(reply.status, json.dumps(error).encode(), reply.headers)
        elif isinstance(reply, bytes):
            self.respond(200, reply, {"content-type": "text/html"})
        else:
            answer = SHAPES[path](reply, body["model"], len(self.server.requests))
            if body.get("stream") and self.server.streams:
                self.stream(STREAMS[path](answer), reply)
            else:
                self.respond(200, json.dumps(answer).encode(), {})

    def stream(self, events, says):
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.end_headers()
        for number, event in enumerate(events):
            if number == 2 and says.pause is not None and not says.pause():
                return
            name = f"event: {event['type']}\n" if "type" in event else ""
            self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def respond(self, status, content, headers):
        self.send_response(status)
        usual = {"content-type": "application/json", "content-length": str(len(content))}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


def chat_completion(says, model, number):
    tool_calls = [
        {
            "id": f"call_{number}_{index}",
            "type": "function",
            "function": {
                "name": tool,
                "arguments": arguments if isinstance(arguments, str) else json.dumps(arguments),
            },
        }
        for index, (tool, arguments) in enumerate(says.calls)
    ]
    message = {"role": "assistant", "content": says.text or None, "tool_calls": tool_calls or None}
    ending = says.ending or ("tool_calls" if tool_calls else "stop")
    return {
        "id": f"chatcmpl-{number}",
        "object": "chat.completion",
        "created": 1_700_000_000,
        "model": model,
        "choices": [{"index": 0, "message": message | says.more, "finish_reason": ending}],
        "usage": {"prompt_tokens": 90, "completion_tokens": 10, "total_tokens": 100},
    }


def anthropic_message(says, model, number):
    uses = [
        {"type": "tool_use", "id": f"toolu_{number}_{index}", "name": tool, "input": arguments}
        for index, (tool, arguments) in enumerate(says.calls)
    ]
    return {
        "id": f"msg_{number}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "content": [{"type": "text", "text": says.text}] * bool(says.text) + uses,
        "stop_reason": says.ending or ("tool_use" if uses else "end_turn"),
        "stop_sequence": None,
        "usage": {"input_tokens": 90, "output_tokens": 10},
    }


def openai_response(says, model, number):
    text = {"type": "output_text", "text": says.text, "annotations": []}
    said = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": [text]}
    thought = {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": "xyz"}
    uses = [
        {
            "type": "function_call",
            "call_id": f"call_{number}_{index}",
            "name": tool,
            "arguments": json.dumps(arguments),
        }
        for index, (tool, arguments) in enumerate(says.calls)
    ]
    return {
        "id": f"resp_{number}",
        "object": "response",
        "created_at": 1_700_000_000,
        "model": model,
        "status": "incomplete" if says.ending else "completed",
        "incomplete_details": says.ending and {"reason": says.ending},
        "output": [thought, *[said] * bool(says.text), *uses],
    }


def words(text):
    return re.findall(r"\s*\S+|\s+", text or "")


def chat_chunks(answer):
    [choice] = answer["choices"]
    message, head = choice["message"], answer | {"object": "chat.completion.chunk", "usage": None}
    deltas = [{"role": "assistant", "content": word} for word in words(message["content"])]
    deltas += [
        {"tool_calls": [c | {"index": n}]} for n, c in enumerate(message["tool_calls"] or ())
    ]
    for delta in deltas:
        yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    yield head | {"choices": [], "usage": answer["usage"]}


def anthropic_events(answer):
    yield {"type": "message_start", "message": answer | {"content": [], "stop_reason": None}}
    for index, block in enumerate(answer["content"]):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [("text_delta", "text", w) for w in words(block["text"])]
        else:
            empty = {"input": {}}
            deltas = [("input_json_delta", "partial_json", json.dumps(block["input"]))]
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        for kind, key, text in deltas:
            yield {
                "type": "content_block_delta",
                "index": index,
                "delta": {"type": kind, key: text},
            }
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": answer["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": answer["usage"]}
    yield {"type": "message_stop"}


STREAMS = {"/v1/chat/completions": chat_chunks, "/v1/messages": anthropic_events}
SHAPES = {
    "/v1/responses": openai_response,
    "/v1/chat/completions": chat_completion,
    "/v1/messages": anthropic_message,
}
