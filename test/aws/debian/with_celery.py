"""Sends tasks, and has a real worker run them. Each task reports on a queue of its own."""

import os
import subprocess
import sys
import time
from urllib.parse import urlparse

import boto3
from celery import Celery

ENDPOINT = os.environ["ENDPOINT"]
KEY = f"{os.environ['AWS_ACCESS_KEY_ID']}:{os.environ['AWS_SECRET_ACCESS_KEY']}"

sqs = boto3.client("sqs", endpoint_url=ENDPOINT)
results = sqs.create_queue(QueueName="results")["QueueUrl"]
app = Celery("with_celery", broker=f"sqs://{KEY}@{urlparse(ENDPOINT).netloc}")
app.conf.broker_transport_options = {"is_secure": False, "region": "us-east-1", "wait_time_seconds": 1}
app.conf.task_acks_late = True


@app.task(name="square", bind=True)
def square(task, number):
    if number == 3 and task.request.retries == 0:
        raise task.retry(countdown=0)
    sqs.send_message(QueueUrl=results, MessageBody=str(number * number))


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline, f"{condition.__name__} did not come true."


if __name__ == "__main__":
    for number in range(10):
        square.delay(number)
    found = set()

    def all_have_run():
        messages = sqs.receive_message(QueueUrl=results, MaxNumberOfMessages=10, WaitTimeSeconds=1)
        found.update(int(each["Body"]) for each in messages.get("Messages", []))
        return found == {number * number for number in range(10)}

    def all_are_deleted():
        names = ["ApproximateNumberOfMessages", "ApproximateNumberOfMessagesNotVisible"]
        url = sqs.get_queue_url(QueueName="celery")["QueueUrl"]
        return set(sqs.get_queue_attributes(QueueUrl=url, AttributeNames=names)["Attributes"].values()) == {"0"}

    worker = subprocess.Popen([sys.executable, "-m", "celery", "-A", "with_celery", "worker", "--concurrency", "1"])
    try:
        wait_for(all_have_run)
        wait_for(all_are_deleted)
    finally:
        worker.terminate()
        worker.wait()
