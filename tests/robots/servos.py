"""Six imitation Feetech servos on a pseudo-terminal. Each is at its goal at once."""

import json
import os
import pty
import select
import threading
import tty

JOINTS = ("shoulder_pan", "shoulder_lift", "elbow_flex", "wrist_flex", "wrist_roll", "gripper")
PING, READ, WRITE, SYNC_READ, SYNC_WRITE = 1, 2, 3, 0x82, 0x83
MODEL, LOWEST, HIGHEST, TORQUE, GOAL, POSITION = 3, 9, 11, 40, 42, 56
RANGE, REST = (1024, 3072), 1200


class Servos:
    """`goals` has a row of encoder ticks for each target that was sent."""

    blocked = False

    def __init__(self):
        self._ours, self._theirs = pty.openpty()
        tty.setraw(self._theirs)
        self.port, self.goals, self._open = os.ttyname(self._theirs), [], True
        self._registers = {number: bytearray(256) for number in range(1, 7)}
        values = {MODEL: 777, LOWEST: RANGE[0], HIGHEST: RANGE[1], GOAL: REST}
        for number in self._registers:
            for address, value in values.items():
                self._write(number, address, value.to_bytes(2, "little"))
        self._thread = threading.Thread(target=self._listen)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._open = False
        self._thread.join()
        os.close(self._ours)
        os.close(self._theirs)

    @property
    def torque(self):
        return {registers[TORQUE] for registers in self._registers.values()}

    def save_calibration(self, path):
        joint = {"drive_mode": 0, "homing_offset": 0, "range_min": RANGE[0], "range_max": RANGE[1]}
        joints = {name: {"id": number, **joint} for number, name in enumerate(JOINTS, 1)}
        path.write_text(json.dumps(joints))

    def _listen(self):
        data = b""
        while self._open:
            if select.select([self._ours], [], [], 0.05)[0]:
                data += os.read(self._ours, 4096)
            # FF FF, the servo, a length, the instruction, its parameters and a checksum.
            while len(data) > 3 and len(data) >= (end := data[3] + 4):
                self._obey(data[2], data[4], data[5 : end - 1])
                data = data[end:]

    def _obey(self, number, instruction, given):
        if instruction == SYNC_WRITE:
            address, size = given[:2]
            parts = [given[start : start + size + 1] for start in range(2, len(given), size + 1)]
            for part in parts:
                self._write(part[0], address, part[1:])
            if address == GOAL:
                self.goals.append([int.from_bytes(part[1:], "little") for part in parts])
        elif instruction in (READ, SYNC_READ):
            for each in given[2:] or [number]:
                self._answer(each, self._registers[each][given[0] : given[0] + given[1]])
        else:
            if instruction == WRITE:
                self._write(number, given[0], given[1:])
            self._answer(number, b"")

    def _write(self, number, address, data):
        registers = self._registers[number]
        registers[address : address + len(data)] = data
        if not self.blocked:
            registers[POSITION : POSITION + 2] = registers[GOAL : GOAL + 2]

    def _answer(self, number, data):
        body = bytes([number, len(data) + 2, 0, *data])
        os.write(self._ours, b"\xff\xff" + body + bytes([~sum(body) & 0xFF]))
