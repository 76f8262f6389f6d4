"""Gives a one-node Garage its layout, and the arena its key and bucket. Safe to run again."""

import os
from typing import Any

import httpx

# With one node this is only a weight. The disk is the limit.
CAPACITY = 10**12


def main() -> None:
    key, bucket = os.environ["ARENA_S3_ACCESS_KEY_ID"], os.environ["ARENA_S3_BUCKET"]
    admin = httpx.Client(
        base_url=f"{os.environ['GARAGE_ADMIN_URL']}/v2",
        headers={"Authorization": f"Bearer {os.environ['GARAGE_ADMIN_TOKEN']}"},
        transport=httpx.HTTPTransport(retries=8),
        timeout=60,
    )

    def call(action: str, body: object = None, **query: str) -> Any:
        reply = admin.request("POST" if body else "GET", action, json=body, params=query)
        if reply.is_error:
            raise SystemExit(f"Garage refused {action}: {reply.text}")
        return reply.json()

    status = call("GetClusterStatus")
    if not status["layoutVersion"]:
        role = {"id": status["nodes"][0]["id"], "zone": "one", "capacity": CAPACITY, "tags": []}
        call("UpdateClusterLayout", {"roles": [role]})
        call("ApplyClusterLayout", {"version": 1})
    if key not in {known["id"] for known in call("ListKeys")}:
        secret = os.environ["ARENA_S3_SECRET_ACCESS_KEY"]
        call("ImportKey", {"name": "arena", "accessKeyId": key, "secretAccessKey": secret})
    if not any(bucket in known["globalAliases"] for known in call("ListBuckets")):
        call("CreateBucket", {"globalAlias": bucket})
    grant = {"bucketId": call("GetBucketInfo", globalAlias=bucket)["id"], "accessKeyId": key}
    call("AllowBucketKey", grant | {"permissions": {"read": True, "write": True}})
    print(f"The bucket {bucket} is ready.")


if __name__ == "__main__":
    main()
