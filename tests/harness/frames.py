"""Just enough of HTTP/2 to choose the frames of a request, which gRPC's clients do not allow."""

from harness.relay import dial

DATA, HEADERS, SETTINGS = 0, 1, 4
END_STREAM, END_HEADERS = 1, 4
FIRST_WINDOW = 65535


def frame(kind, flags, stream, payload=b""):
    return (
        len(payload).to_bytes(3, "big") + bytes([kind, flags]) + stream.to_bytes(4, "big") + payload
    )


PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(SETTINGS, 0, 0)


def opening(stream, path, **more):
    headers = {":method": "POST", ":scheme": "http", ":path": path, ":authority": "a"}
    headers |= {"content-type": "application/grpc", "te": "trailers", **more}
    block = "".join(f"\0{chr(len(k))}{k}{chr(len(v))}{v}" for k, v in headers.items())
    return frame(HEADERS, END_HEADERS, stream, block.encode())


def call_in_frames(address, path, message, sizes):
    """Sends a message in frames of the sizes that an iterator gives, and returns the reply's bytes.
    Both must fit in the first window."""
    rest = bytes(1) + len(message).to_bytes(4, "big") + message
    assert len(rest) <= FIRST_WINDOW
    frames = [PREFACE, opening(1, path)]
    while rest:
        size = next(sizes)
        piece, rest = rest[:size], rest[size:]
        frames.append(frame(DATA, 0 if rest else END_STREAM, 1, piece))
    with dial(address) as link, link.makefile("rb") as replies:
        link.settimeout(60)
        link.sendall(b"".join(frames))
        reply = b""
        while True:
            head = replies.read(9)
            payload = replies.read(int.from_bytes(head[:3], "big"))
            if head[3] == DATA:
                reply += payload
            if head[3] == HEADERS and head[4] & END_STREAM:
                assert reply, payload
                return reply[5:]
