"""The RabbitMQ transport.

One direct exchange routes by address. Each address has an exclusive queue of a fixed name, which
is also its lock: the broker refuses a second listener until the first has gone. Nothing in the
broker is persistent, because the overseer's journal is.

It uses pika's `SelectConnection` on a thread of its own. `pika.Connection` would hide the closing
of a channel, which is how a refused lock shows.
"""

import contextlib
import threading
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import parse_qs, urlsplit

import pika
from pika.adapters.select_connection import IOLoop
from pika.channel import Channel
from pika.exceptions import AMQPError

from overmind.broker.codec import JSON, MSGPACK, PROTOCOL_VERSION, MalformedMessageError, decode, encode
from overmind.broker.messages import Message, Request
from overmind.broker.parts import Joiner, split
from overmind.broker.transport import Link, Receiver
from overmind.models.errors import InputError, ServiceError
from overmind.models.logs import get_logger

EXCHANGE = f"overmind.v{PROTOCOL_VERSION}"

_HEARTBEAT_SECONDS = 3  # the broker frees a silent peer's locks after about three of these
_RETRY_SECONDS = 0.3
_STANDBY_SECONDS = 3.0  # after an outage, an address's last holder gets this long to take it back
_SMALL_BYTES = 2**16
_MOST_JSON_CLIENTS = 10_000
_QUEUE_ARGUMENTS = {"x-max-length": 20_000, "x-max-length-bytes": 2**30}

log = get_logger(__name__)


@dataclass
class _Listener:
    address: str
    receiver: Receiver
    up: bool = False
    standby: bool = False
    joiner: Joiner = field(default_factory=Joiner)


def parse_url(url: str) -> pika.URLParameters:
    """No error repeats any of the URL: a mistyped one can have its password anywhere."""
    advice = "Write it as amqp://user:password@host:port/vhost, with special characters percent-encoded."
    try:
        pieces = urlsplit(url)
        if pieces.scheme not in ("amqp", "amqps") or "@" in pieces.path + pieces.fragment + pieces.query:
            raise ValueError
        parameters = pika.URLParameters(url)
    except OSError as error:
        raise InputError(f"The broker's TLS files cannot be used: {error.strerror}.") from None
    except (ValueError, TypeError, SyntaxError, AttributeError):
        raise InputError(f"The broker URL cannot be used. {advice}") from None
    given = parse_qs(pieces.query)
    for name, default in (
        ("heartbeat", _HEARTBEAT_SECONDS),
        ("blocked_connection_timeout", 30),
        ("socket_timeout", 4),
    ):
        if name not in given:
            setattr(parameters, name, default)
    return parameters


class RabbitTransport:
    """Raises `ServiceError` if the first connection fails, unless `persist`. After that it always reconnects."""

    def __init__(self, url: str, *, persist: bool = False) -> None:
        self._parameters = parse_url(url)
        self.place = f"{self._parameters.host}:{self._parameters.port}"
        self._listeners: list[_Listener] = []
        self._outbox: deque[tuple[str, bytes, str]] = deque()
        self._json_clients: OrderedDict[str, None] = OrderedDict()
        self._loop = IOLoop()
        self._connection: pika.SelectConnection | None = None
        self._publisher: Channel | None = None
        self._blocked = self._closing = self._flush_due = False
        self._lendable = self._lent = False
        self._borrowers: dict[Callable[[], None], None] = {}
        self._failure = ""
        self._tried = threading.Event()
        self._loop.call_later(0, self._connect)
        self._thread = threading.Thread(target=self._run, name="overmind-amqp", daemon=True)
        self._thread.start()
        self._tried.wait()
        if self._failure and not persist:
            self.close()
            raise ServiceError(f"Cannot use the broker at {self.place}: {self._failure}.")

    def listen(self, address: str, receiver: Receiver) -> None:
        self._loop.add_callback_threadsafe(partial(self._add, _Listener(address, receiver)))

    def lend_thread(self, work: Callable[[], None]) -> bool:
        if not self._lendable:
            return False
        if not self._borrowers:
            self._loop.call_later(0, self._lend)
        self._borrowers[work] = None
        return True

    def send(self, address: str, message: Message) -> None:
        if self._publisher is None or self._blocked or self._closing:
            return
        content_type = JSON if address in self._json_clients else MSGPACK
        self._outbox.append((address, encode(message, content_type), content_type))
        if not self._flush_due:
            self._flush_due = True
            if not self._lent:
                self._loop.add_callback_threadsafe(self._flush)

    def close(self) -> None:
        if not self._closing:
            self._closing = True
            self._loop.add_callback_threadsafe(self._shut_down)
            self._thread.join()

    # Everything below runs on the transport's thread.

    def _run(self) -> None:
        while True:
            try:
                self._loop.start()
                break
            except Exception:
                log.exception("broker link failed", broker=self.place)
                self._disconnect()
        self._loop.close()

    def _connect(self) -> None:
        if not self._closing:
            self._connection = pika.SelectConnection(
                self._parameters, self._on_open, self._on_lost, self._on_lost, custom_ioloop=self._loop
            )

    def _disconnect(self) -> None:
        if self._connection is not None:
            with contextlib.suppress(AMQPError):
                self._connection.close()

    def _shut_down(self) -> None:
        self._flush()
        self._loop.call_later(2 if self._publisher else 0, self._loop.stop)
        self._disconnect()

    def _on_open(self, connection: Any) -> None:
        self._blocked = False
        connection.add_on_connection_blocked_callback(lambda *_: setattr(self, "_blocked", True))
        connection.add_on_connection_unblocked_callback(lambda *_: setattr(self, "_blocked", False))
        connection.channel(on_open_callback=self._declare_exchange)

    def _declare_exchange(self, channel: Channel) -> None:
        channel.add_on_close_callback(self._on_publisher_closed)
        channel.exchange_declare(EXCHANGE, "direct", durable=True, callback=lambda _: self._on_ready(channel))

    def _on_publisher_closed(self, channel: Channel, error: BaseException) -> None:
        self._publisher = None
        if self._connection is not None and self._connection.is_open:
            self._note_failure(error)
            self._disconnect()

    def _on_ready(self, channel: Channel) -> None:
        self._publisher, self._failure = channel, ""
        log.info("broker connected", broker=self.place)
        for listener in self._listeners:
            self._claim_later(listener, _STANDBY_SECONDS if listener.standby else 0)
        self._tried.set()

    def _on_lost(self, connection: Any, error: BaseException | str) -> None:
        self._publisher = self._connection = None
        self._outbox.clear()
        if self._closing:
            self._loop.stop()
        else:
            self._note_failure(error)
            self._loop.call_later(_RETRY_SECONDS, self._connect)

    def _note_failure(self, error: object) -> None:
        if not self._failure:
            self._failure = _plain_cause(repr(error))
            log.warning("broker unreachable", broker=self.place, cause=self._failure)
        self._tried.set()

    def _add(self, listener: _Listener) -> None:
        self._listeners.append(listener)
        self._claim(listener, self._connection if self._publisher else None)

    def _claim_later(self, listener: _Listener, seconds: float) -> None:
        self._loop.call_later(seconds, partial(self._claim, listener, self._connection))

    def _claim(self, listener: _Listener, connection: pika.SelectConnection | None) -> None:
        if connection is not None and connection.is_open:
            connection.channel(on_open_callback=partial(self._consume, listener))

    def _consume(self, listener: _Listener, channel: Channel) -> None:
        queue = f"{EXCHANGE}.{listener.address}"
        channel.add_on_close_callback(partial(self._on_inbox_closed, listener))
        channel.add_on_cancel_callback(lambda _: channel.close())
        # pika sends each of these once the one before it is confirmed.
        channel.queue_declare(queue, exclusive=True, arguments=_QUEUE_ARGUMENTS, callback=lambda _: None)
        channel.queue_bind(queue, EXCHANGE, listener.address, callback=lambda _: None)
        channel.basic_consume(
            queue,
            partial(self._deliver, listener),
            auto_ack=True,
            callback=lambda _: self._on_consuming(listener),
        )

    def _on_consuming(self, listener: _Listener) -> None:
        listener.up, listener.standby = True, False
        listener.receiver(Link(up=True))

    def _on_inbox_closed(self, listener: _Listener, channel: Channel, error: BaseException) -> None:
        if listener.up:
            listener.up = False
            listener.receiver(Link(up=False))
        elif not listener.standby and self._connection is not None and self._connection.is_open:
            listener.standby = True
            log.info("waiting for the address", address=listener.address, cause=_plain_cause(repr(error)))
        self._claim_later(listener, 3 * _RETRY_SECONDS)

    def _deliver(self, listener: _Listener, channel: Channel, method: Any, properties: Any, part: bytes) -> None:
        content_type = JSON if str(properties.content_type).startswith(JSON) else MSGPACK
        try:
            body = listener.joiner.add(part, properties.headers)
            if body is None:
                return
            message = decode(body, content_type)
        except MalformedMessageError as error:
            log.warning("message refused", address=listener.address, cause=str(error))
            if error.refusal:
                self._answer_in(error.refusal[0], content_type)
                self.send(*error.refusal)
            return
        if isinstance(message, Request):
            self._answer_in(message.reply_to, content_type)
        self._lendable = len(body) <= _SMALL_BYTES  # a large message means long work, and heartbeats must go on
        listener.receiver(message)
        self._lendable = False

    def _lend(self) -> None:
        borrowers, self._borrowers, self._lent = self._borrowers, {}, True
        try:
            for work in borrowers:
                work()
        finally:
            self._lent = False
            self._flush()

    def _answer_in(self, address: str, content_type: str) -> None:
        if content_type != JSON:
            self._json_clients.pop(address, None)
            return
        self._json_clients[address] = None
        self._json_clients.move_to_end(address)
        if len(self._json_clients) > _MOST_JSON_CLIENTS:
            self._json_clients.popitem(last=False)

    def _flush(self) -> None:
        self._flush_due = False
        while self._outbox:
            address, body, content_type = self._outbox.popleft()
            if self._publisher is None or not self._publisher.is_open:
                continue
            for part, headers in split(body):
                properties = pika.BasicProperties(content_type=content_type, headers=headers)
                self._publisher.basic_publish(EXCHANGE, address, part, properties)


def _plain_cause(error: str) -> str:
    """pika wraps a cause in several layers, so look for its mark in the text."""
    causes = {
        "RESOURCE_LOCKED": "another agent holds it",
        "ACCESS_REFUSED - Login": "the user name or password was refused",
        "ProbableAuthenticationError": "the user name or password was refused",
        "ACCESS_REFUSED": "the user lacks permission",
        "NOT_ALLOWED": "the virtual host does not exist or is closed to this user",
        "ConnectionRefusedError": "nothing listens there",
        "gaierror": "the host name is unknown",
        "SSLCertVerificationError": "its TLS certificate is not trusted",
        "SSL": "the TLS handshake failed",
        "imeout": "it did not answer in time",
        "IncompatibleProtocolError": "it does not speak AMQP 0-9-1",
    }
    return next((cause for mark, cause in causes.items() if mark in error), "the connection was lost")
