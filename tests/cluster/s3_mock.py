"""A small S3 and instance metadata service that fails on request: s3_mock.py PORT

It takes any key, which MinIO does not, lists three at a time, and checks no signature. It speaks to
the test through its working directory:

  faults     lines of "COUNT FAULT REGEX", which it takes away. Each applies to the next COUNT
             requests whose "METHOD TARGET" it matches. A new file ends the old faults.
  requests   a line for each: the time, its fault or "-", the key id, the method and the target
  uploads/   a file for each multipart upload that is open
"""

import email.utils
import hashlib
import json
import os
import re
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, quote_plus, unquote

PAGE = 3
lock = threading.Lock()
faults, objects, uploads = [], {}, {}


def take_fault(request):
    if os.path.exists("faults"):
        lines = [line.split(" ", 2) for line in Path("faults").read_text().splitlines() if line]
        faults[:] = [[int(count), fault, pattern] for count, fault, pattern in lines]
        os.unlink("faults")
    for rule in faults:
        if rule[0] > 0 and re.search(rule[2], request):
            rule[0] -= 1
            return rule[1]
    return "-"


def etag(data):
    return f'"{hashlib.md5(data).hexdigest()}"'


def element(name, *children, **fields):
    inner = "".join(f"<{key}>{value}</{key}>" for key, value in fields.items())
    return f"<{name}>{inner}{''.join(children)}</{name}>"


def error(status, code, message="So it is."):
    return status, {}, element("Error", Code=code, Message=message)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def serve(self):
        length = int(self.headers.get("content-length", 0))
        self.body = self.rfile.read(length)
        credential = re.search(
            "Credential=([^/]*)/[^/]*/([^/]*)", self.headers.get("authorization", "")
        )
        self.key_id, self.region = credential.groups() if credential else ("nobody", "")
        with lock:
            self.fault = take_fault(f"{self.command} {self.path}")
            with open("requests", "a") as log:
                print(time.time(), self.fault, self.key_id, self.command, self.path, file=log)
        if self.fault == "stall" or len(self.body) < length:
            return self.await_hang_up()
        while self.fault == "wait" and not os.path.exists("go"):
            time.sleep(0.02)
        with lock:
            status, headers, body = self.refuse() or self.answer()
        if self.fault == "lose":
            self.close_connection = True
            return
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in {**headers, "content-length": len(body)}.items():
            self.send_header(name, value)
        self.end_headers()
        halts = self.fault in ("cut", "hang")
        if self.command != "HEAD":
            self.wfile.write(body[: len(body) // 2] if halts else body)
        self.close_connection = halts
        if self.fault == "hang":
            self.await_hang_up()

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = serve

    def await_hang_up(self):
        self.rfile.read(1)
        self.close_connection = True

    def refuse(self):
        if self.fault == "garble":
            self.body = b"?" + self.body[1:-1] + b"!"
        if self.headers.get("x-amz-content-sha256") not in (
            None,
            hashlib.sha256(self.body).hexdigest(),
        ):
            return error(400, "XAmzContentSHA256Mismatch")
        if self.fault == "moved" and self.region != "far-away-1":
            return 301, {"x-amz-bucket-region": "far-away-1"}, ""
        return {
            "503": error(503, "SlowDown", "Please reduce your request rate."),
            "403": error(403, "AccessDenied", f"{self.key_id} may not use {self.headers['host']}."),
            "200": error(200, "InternalError"),
        }.get(self.fault)

    def answer(self):
        target, _, query = self.path.partition("?")
        self.query = dict(parse_qsl(query, keep_blank_values=True))
        path = unquote(target[1:])
        if path.startswith("latest/"):
            return self.describe_instance(path)
        if "list-type" in self.query:
            return self.list(path + "/")
        if "uploads" in self.query:
            name = uuid.uuid4().hex + "+="
            uploads[name] = self.metadata(), {}
            Path("uploads", name).touch()
            return 200, {}, element("InitiateMultipartUploadResult", UploadId=name)
        if "uploadId" in self.query:
            return self.go_on_with(self.query["uploadId"], path)
        if self.command == "PUT":
            return self.put(path, self.body, self.metadata(), "")
        if self.command == "DELETE":
            objects.pop(path, None)
            return 204, {}, ""
        return self.get(path) if path in objects else error(404, "NoSuchKey")

    def describe_instance(self, path):
        if path == "latest/api/token":
            return 200, {}, "ticket"
        if self.headers.get("x-aws-ec2-metadata-token") != "ticket":
            return 401, {}, ""
        keys = {
            "AccessKeyId": "INSTANCEKEY",
            "SecretAccessKey": "instance-secret",
            "Token": "instance-token",
        }
        return 200, {}, json.dumps(keys) if path.endswith("/role") else "role"

    def metadata(self):
        return {
            name: value for name, value in self.headers.items() if name.startswith("x-amz-meta-")
        }

    def put(self, path, data, metadata, reply):
        if self.fault == "rival":
            objects[path] = b"the rival's", {"etag": etag(b"the rival's")}
        present = objects[path][1]["etag"] if path in objects else None
        if (present and "if-none-match" in self.headers) or self.headers.get(
            "if-match", present
        ) != present:
            return error(412, "PreconditionFailed")
        objects[path] = (
            data,
            {**metadata, "etag": etag(data), "last-modified": email.utils.formatdate(usegmt=True)},
        )
        return 200, {"etag": etag(data)}, reply

    def get(self, path):
        data, headers = objects[path]
        if self.fault == "swap":  # Another version, which is gone again by the next request.
            data, headers = bytes(len(data)), {**headers, "etag": '"another"'}
        if "range" not in self.headers:
            return 200, headers, data
        first, last = map(int, re.findall(r"\d+", self.headers["range"]))
        return (
            206,
            {**headers, "content-range": f"bytes {first}-{last}/{len(data)}"},
            data[first : last + 1],
        )

    def go_on_with(self, name, path):
        if name not in uploads:
            return error(404, "NoSuchUpload")
        metadata, parts = uploads[name]
        if self.command == "PUT":
            parts[int(self.query["partNumber"])] = self.body, etag(self.body)
            return 200, {"etag": parts[int(self.query["partNumber"])][1]}, ""
        if self.command == "GET":  # One to a page.
            later = [n for n in sorted(parts) if n > int(self.query.get("part-number-marker", 0))]
            page = [
                element("Part", PartNumber=n, ETag=parts[n][1], Size=len(parts[n][0]))
                for n in later[:1]
            ]
            return (
                200,
                {},
                element("ListPartsResult", *page, IsTruncated=str(len(later) > 1).lower()),
            )
        reply = 204, {}, ""
        if self.command == "POST":
            data = b"".join(parts[int(n)][0] for n in re.findall(rb"<PartNumber>(\d+)", self.body))
            reply = self.put(path, data, metadata, element("CompleteMultipartUploadResult"))
        if reply[0] < 300:
            del uploads[name]
            os.unlink(Path("uploads", name))
        return reply

    def list(self, bucket):
        prefix, token = bucket + self.query["prefix"], self.query.get("continuation-token", "0 +")
        rests = {
            "".join(path[len(prefix) :].partition("/")[:2])
            for path in objects
            if path.startswith(prefix)
        }
        after = bytes.fromhex(token[3:])
        later = [rest for rest in sorted(rests, key=str.encode) if (prefix + rest).encode() > after]
        page = [] if self.fault == "blank" else later[: min(PAGE, int(self.query["max-keys"]))]
        listed = []
        for rest in page:
            key = quote_plus(self.query["prefix"] + rest, safe="/")
            if rest.endswith("/"):
                listed.append(element("CommonPrefixes", Prefix=key))
            else:
                data, headers = objects[prefix + rest]
                listed.append(element("Contents", Key=key, Size=len(data), ETag=headers["etag"]))
        token = "1 +" + (prefix + page[-1]).encode().hex() if page else "2" + token[1:]
        truncated = str(len(later) > len(page)).lower()
        fields = {"IsTruncated": truncated, "NextContinuationToken": token, "EncodingType": "url"}
        return 200, {}, element("ListBucketResult", *listed, **fields)


class Server(ThreadingHTTPServer):
    request_queue_size = 128


server = Server(("", int(sys.argv[1])), Handler)
os.mkdir("uploads")
server.serve_forever()
