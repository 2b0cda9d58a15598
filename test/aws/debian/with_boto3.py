import hashlib
import json
import os
import uuid

import boto3

sqs, sns = (boto3.client(name, endpoint_url=os.environ["ENDPOINT"]) for name in ("sqs", "sns"))


def arn_of(url):
    return sqs.get_queue_attributes(QueueUrl=url, AttributeNames=["QueueArn"])["Attributes"]["QueueArn"]


def receive(url):
    everything = {"AttributeNames": ["All"], "MessageAttributeNames": ["All"], "MaxNumberOfMessages": 10}
    return sqs.receive_message(QueueUrl=url, **everything).get("Messages", [])


dead = sqs.create_queue(QueueName="dead")["QueueUrl"]
policy = json.dumps({"deadLetterTargetArn": arn_of(dead), "maxReceiveCount": 1})
jobs = sqs.create_queue(QueueName="jobs", Attributes={"RedrivePolicy": policy}, tags={"a": "1"})["QueueUrl"]
sqs.set_queue_attributes(QueueUrl=jobs, Attributes={"VisibilityTimeout": "60"})
sqs.tag_queue(QueueUrl=jobs, Tags={"b": "2", "c": ""})
sqs.untag_queue(QueueUrl=jobs, TagKeys=["a"])
assert sqs.list_queue_tags(QueueUrl=jobs)["Tags"] == {"b": "2", "c": ""}
assert sqs.list_queues(QueueNamePrefix="j", MaxResults=5)["QueueUrls"] == [jobs]
assert sqs.list_dead_letter_source_queues(QueueUrl=dead)["queueUrls"] == [jobs]

body = " <a>\r\n&\u0085 😀 "
attributes = {
    "größe": {"DataType": "Number", "StringValue": "1.50"},
    "image": {"DataType": "Binary", "BinaryValue": b"\x00\xff"},
}
sent = sqs.send_message_batch(
    QueueUrl=jobs,
    Entries=[
        {"Id": "a", "MessageBody": body, "MessageAttributes": attributes, "DelaySeconds": 0},
        {"Id": "b", "MessageBody": "\x00"},
    ],
)
assert [(each["Id"], each["Code"], each["SenderFault"]) for each in sent["Failed"]] == [("b", "InvalidMessageContents", True)]
[message] = receive(jobs)
assert (message["Body"], message["MessageAttributes"]) == (body, attributes)
assert message["MD5OfBody"] == hashlib.md5(body.encode()).hexdigest()
assert uuid.UUID(message["MessageId"]) == uuid.UUID(sent["Successful"][0]["MessageId"])

entry = {"Id": "a", "ReceiptHandle": message["ReceiptHandle"], "VisibilityTimeout": 0}
assert sqs.change_message_visibility_batch(QueueUrl=jobs, Entries=[entry])["Successful"] == [{"Id": "a"}]
[letter] = receive(dead)
assert letter["Attributes"]["DeadLetterQueueSourceArn"] == arn_of(jobs)
entry = {"Id": "a", "ReceiptHandle": letter["ReceiptHandle"]}
assert sqs.delete_message_batch(QueueUrl=dead, Entries=[entry])["Successful"] == [{"Id": "a"}]

topic = sns.create_topic(Name="orders")["TopicArn"]
settings = {"RawMessageDelivery": "true", "FilterPolicy": json.dumps({"größe": [1.5]})}
sns.subscribe(TopicArn=topic, Protocol="sqs", Endpoint=arn_of(jobs), Attributes=settings)
sns.publish_batch(
    TopicArn=topic,
    PublishBatchRequestEntries=[
        {"Id": "a", "Message": "filtered out"},
        {"Id": "b", "Message": "wanted", "MessageAttributes": attributes},
    ],
)
assert [(each["Body"], each["MessageAttributes"]) for each in receive(jobs)] == [("wanted", attributes)]

sqs.purge_queue(QueueUrl=jobs)
sqs.delete_queue(QueueUrl=jobs)
try:
    sqs.send_message(QueueUrl=jobs, MessageBody="x")
    raise AssertionError("The queue is still there.")
except sqs.exceptions.QueueDoesNotExist:
    pass
