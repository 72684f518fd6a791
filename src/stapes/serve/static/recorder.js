// Recording from the microphone, with live captions meanwhile. Each block is stored as it comes, so a crash loses none.

import * as activity from "./activity.js";
import { byId, clock } from "./dom.js";
import * as library from "./library.js";
import { complain } from "./notices.js";
import { choices } from "./options.js";
import { openRealtime } from "./server.js";
import { setFile } from "./sounds.js";
import { writeBlock } from "./store.js";
import { newTranscript } from "./transcripts.js";
import { wavFile } from "./wav.js";

const RATE = 16000;
const TRANSCRIPTION = "conversation.item.input_audio_transcription";
const LEVEL_RANGE_DB = 60;
const REFUSALS = {
  NotAllowedError: "The browser may not use the microphone. Allow it in this site's settings.",
  NotFoundError: "No microphone was found.",
  NotReadableError: "The microphone cannot be opened. Another program may be using it.",
};

/** Resolves with a transcript that has its recording, when the user stops or the microphone goes away. */
export async function record() {
  if (!navigator.mediaDevices) throw new Error("A browser records only for localhost, or over HTTPS (--tls-cert).");
  const stream = await navigator.mediaDevices.getUserMedia({ audio: { channelCount: 1 } }).catch((error) => {
    throw new Error(REFUSALS[error.name] ?? `The microphone cannot be used. ${error.message}`);
  });
  const source = sourceOf(stream);
  const { context } = source;
  const captions = startCaptions(context.sampleRate);
  // Swedish dates read as year-month-day, and so sort well.
  const name = `Recording ${new Date().toLocaleString("sv").replaceAll(":", ".")}.wav`;
  const transcript = { ...newTranscript(name), recordedHere: true, rate: context.sampleRate };
  const blocks = [];
  let isKept = true;
  try {
    await context.audioWorklet.addModule("static/capture.js");
    const capture = new AudioWorkletNode(context, "capture", { channelCount: 1, channelCountMode: "explicit" });
    capture.port.onmessage = ({ data: block }) => {
      writeBlock(transcript.id, blocks.push(block), block).catch(() => {
        if (isKept) complain("This browser cannot keep the recording, so do not leave before you have downloaded it.");
        isKept = false;
      });
      captions.send(block);
      showLevel(block, (blocks.length * block.length) / context.sampleRate);
    };
    byId("live").hidden = false;
    await new Promise((resolve) => {
      activity.begin(transcript, "recording", resolve);
      library.add(transcript);
      library.open(transcript); // so that a reload comes back to it
      source.connect(capture).connect(context.destination); // it gives silence, but must lead somewhere to run
      byId("stop-recording").onclick = stream.getTracks()[0].onended = resolve;
      byId("stop-recording").focus();
    });
    capture.port.onmessage = null;
    setFile(transcript, wavFile(blocks, context.sampleRate, name));
  } finally {
    for (const track of stream.getTracks()) track.stop();
    await context.close();
    captions.stop();
    byId("live").hidden = true;
    activity.end(transcript);
  }
  return transcript;
}

function sourceOf(stream) {
  const context = new AudioContext({ sampleRate: RATE });
  try {
    return context.createMediaStreamSource(stream);
  } catch {
    context.close(); // Firefox takes a microphone only at its own rate
    return new AudioContext().createMediaStreamSource(stream);
  }
}

function showLevel(block, seconds) {
  const peak = block.reduce((most, sample) => Math.max(most, Math.abs(sample)), 1) / 0x7fff;
  byId("level").value = 1 + (20 * Math.log10(peak)) / LEVEL_RANGE_DB;
  byId("live-clock").textContent = clock(seconds);
}

function startCaptions(rate) {
  const [said, provisional, note] = ["said", "provisional", "live-note"].map(byId);
  for (const element of [said, provisional, note]) element.textContent = "";
  const socket = openRealtime();
  const input = { format: { type: "audio/pcm", rate }, transcription: choices() };
  const session = { type: "transcription", audio: { input }, include: ["stapes.provisional"] };
  const unsent = [{ type: "session.update", session }];
  const sendAll = () => {
    if (socket.readyState === WebSocket.CONNECTING) return;
    for (const event of unsent.splice(0)) {
      if (socket.readyState === WebSocket.OPEN) socket.send(JSON.stringify(event));
    }
  };
  socket.onopen = sendAll;
  socket.onclose = () => (note.textContent = "There are no live captions now, but the recording goes on.");
  socket.onmessage = ({ data }) => {
    const event = JSON.parse(data);
    if (event.type === "error") note.textContent = event.error.message;
    if (event.warnings) note.textContent = event.warnings.join(" ");
    if (event.type === "stapes.provisional") provisional.textContent = event.text;
    if (event.type.startsWith(TRANSCRIPTION)) {
      said.append(event.delta ?? " ");
      provisional.textContent = "";
    }
  };
  return {
    send(block) {
      const audio = btoa(String.fromCharCode(...new Uint8Array(block.buffer)));
      unsent.push({ type: "input_audio_buffer.append", audio });
      sendAll();
    },
    stop() {
      socket.onclose = null;
      socket.close();
    },
  };
}
