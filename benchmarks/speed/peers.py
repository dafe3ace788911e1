"""What users would write without us. Each runs as a process: `python -m ...peers NAME ARGS`."""

import json
import sys
import time
from itertools import islice

from benchmarks.speed.shapes import vw_features

PARTITIONS = 6
VW_OPTIONS = "--loss_function logistic --ngram t2 -q ut -b 24 --quiet"


def vw_on_file(path):
    """The library's own parser and loop, as the `vw` command runs them."""
    import pylibvw

    workspace = pylibvw.vw([*VW_OPTIONS.split(), "--data", path])
    workspace.run_parser()
    workspace.finish()


def river_model():
    from river import feature_extraction, linear_model

    words = feature_extraction.BagOfWords(on="text", ngram_range=(1, 2))
    return words | linear_model.LogisticRegression()


def river_step():
    """Features are extracted once for both calls, which a pipeline would do twice."""
    words, classifier = river_model().steps.values()

    def step(event):
        features = words.transform_one(event)
        probability = classifier.predict_proba_one(features)[True]
        classifier.learn_one(features, event["label"] > 0)
        return probability

    return step


def vw_step():
    """Learning gives the prediction from before the update, so one call does both."""
    import pylibvw
    from vowpalwabbit import Workspace

    workspace = Workspace(f"{VW_OPTIONS} --link logistic")

    def step(event):
        (example,) = pylibvw.vw._parse(workspace, f"{event['label']} {vw_features(event)}")
        pylibvw.vw.learn(workspace, example)
        probability = example.get_simplelabel_prediction()
        pylibvw.vw._finish_example(workspace, example)
        return probability

    return step


STEPS = {"vw": vw_step, "river": river_step, "nothing": lambda: lambda event: 0.5}


def river_on_file(path, count):
    """Prints the wall and CPU seconds of the loop alone."""
    step, wall, cpu = river_step(), time.perf_counter(), time.process_time()
    with open(path, "rb") as lines:  # noqa: PTH123
        for line in islice(lines, int(count)):
            step(json.loads(line))
    print(time.perf_counter() - wall, time.process_time() - cpu)


def _confluent(bootstrap, topic):
    from confluent_kafka import Consumer, Producer

    common = {"bootstrap.servers": bootstrap, "socket.nagle.disable": True}
    reading = {"group.id": f"peer-{time.time()}", "auto.offset.reset": "earliest"}
    consumer = Consumer(common | reading | {"fetch.queue.backoff.ms": 10})
    producer = Producer(common | {"enable.idempotence": True, "queue.buffering.max.messages": 0})
    consumer.subscribe([topic])

    def poll():
        producer.poll(0)
        messages = consumer.consume(2000, 0) or consumer.consume(1, 0.1)
        return [(m.partition(), m.offset(), m.key(), m.value()) for m in messages]

    return poll, producer.produce, producer.flush


def _kafka_python(bootstrap, topic):
    from kafka import KafkaConsumer, KafkaProducer, TopicPartition

    # With no group: under short polls, its first join now and then never yields any partitions.
    reading = {"auto_offset_reset": "earliest", "max_poll_records": 2000}
    consumer = KafkaConsumer(bootstrap_servers=bootstrap, **reading)
    consumer.assign([TopicPartition(topic, number) for number in range(PARTITIONS)])
    producer = KafkaProducer(bootstrap_servers=bootstrap, linger_ms=5, batch_size=1 << 18)

    def poll():
        polled = consumer.poll(100).values()
        return [(r.partition, r.offset, r.key, r.value) for records in polled for r in records]

    return poll, producer.send, producer.flush


def consume(learner, client, bootstrap, topic, output, count):
    import msgspec

    step, left = STEPS[learner](), int(count)
    decode, encode = msgspec.msgpack.Decoder().decode, msgspec.msgpack.Encoder().encode
    poll, send, flush = (_confluent if client == "confluent" else _kafka_python)(bootstrap, topic)
    while left > 0:
        for partition, offset, key, value in poll():
            event = decode(value)
            probability = step(event)
            answer = {
                "id": event.get("id"),
                "domain": event["domain"],
                "label": 1 if probability > 0.5 else -1,
                "probability": probability,
                "partition": partition,
                "offset": offset,
            }
            send(output, encode(answer), key, partition=partition)
            left -= 1
    flush()


if __name__ == "__main__":
    {"vw": vw_on_file, "river": river_on_file, "consume": consume}[sys.argv[1]](*sys.argv[2:])
