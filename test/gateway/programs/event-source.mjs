// Prints what a real EventSource hears, until its first message or until it gives up.
const source = new EventSource(process.argv[2]);
source.onerror = ({ data }) => {
  if (data) console.log(JSON.parse(data).code);
  if (source.readyState === EventSource.CLOSED) process.exit(1);
};
source.onmessage = ({ data }) => {
  console.log(JSON.parse(data).value.text);
  process.exit(0);
};
