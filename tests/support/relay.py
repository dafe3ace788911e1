"""Stands in front of a test broker, to stage what a restart does only now and then."""

import re
import socket
import socketserver
import struct
import threading
from contextlib import suppress

_LENGTH = struct.Struct(">i")


class Relay(socketserver.ThreadingTCPServer):
    """Names itself as the broker, so that its clients never go around it."""

    daemon_threads = True
    request_queue_size = 128

    def __init__(self, bootstrap):
        super().__init__(("127.0.0.1", 0), _Link)
        host, _, port = bootstrap.rpartition(":")
        self.broker, self.bootstrap = (host, int(port)), f"127.0.0.1:{self.server_address[1]}"
        self._real, self._own = (
            host.encode() + _LENGTH.pack(number) for number in (int(port), self.server_address[1])
        )
        self.lists_no_broker = self.is_down = False
        self.empty_lists, self.links = 0, []
        threading.Thread(target=self.serve_forever).start()

    def go_down(self):
        self.is_down = True
        for link in self.links:
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)

    def close(self):
        self.go_down()
        self.shutdown()
        self.server_close()

    def rewritten(self, response):
        if self.lists_no_broker:
            # In a Metadata response: the header and throttle time, then an array of one broker.
            one_broker = rb"\A(.{9})\x02.{5}" + re.escape(self._real) + rb"\x00\x00"
            response, count = re.subn(one_broker, b"\\1\x01", response, flags=re.S)
            self.empty_lists += count
        return response.replace(self._real, self._own)


class _Link(socketserver.BaseRequestHandler):
    def handle(self):
        self.server.links.append(self.request)
        if self.server.is_down:
            return
        with suppress(OSError), socket.create_connection(self.server.broker) as broker:
            threading.Thread(target=self._pass_requests, args=[broker], daemon=True).start()
            with broker.makefile("rb") as responses:
                while len(length := responses.read(_LENGTH.size)) == _LENGTH.size:
                    response = self.server.rewritten(responses.read(*_LENGTH.unpack(length)))
                    self.request.sendall(_LENGTH.pack(len(response)) + response)

    def _pass_requests(self, broker):
        with suppress(OSError):
            while data := self.request.recv(1 << 16):
                broker.sendall(data)
        with suppress(OSError):
            broker.shutdown(socket.SHUT_RDWR)
