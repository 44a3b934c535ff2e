"""Sends the daemon one request, given as JSON, and prints its reply."""

import json
import os
import socket
import sys

body = json.dumps({"protocol": 1, "request": json.loads(sys.argv[1])}).encode()
with socket.socket(socket.AF_UNIX) as daemon:
    daemon.connect(os.environ["ROTA_SOCKET"])
    daemon.sendall(len(body).to_bytes(4, "big") + body)
    replies = daemon.makefile("rb")
    print(replies.read(int.from_bytes(replies.read(4), "big")).decode())
