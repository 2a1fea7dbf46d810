// Logs each event of an alarm or an incident in a browser. Paste it into the console of the dashboard's tab, or use it in a page that your
// proxy serves from onset's origin: other origins are refused. The dashboard's cookie signs it in.

/** @param {string} after A cursor, "start" for all that is kept, or "" for new events only. */
function subscribe(after) {
  const events = new EventSource(`/v1/events?after=${encodeURIComponent(after)}`);
  events.onmessage = (event) => {
    const { cursor, alarm } = JSON.parse(event.data);
    after = cursor;
    console.log("%s %s: %s", alarm.id, alarm.state, alarm.summary);
  };
  events.addEventListener("incident", (event) => {
    const { cursor, incident } = JSON.parse(event.data);
    after = cursor;
    console.log("%s %s: %s", incident.id, incident.news, incident.summary);
  });
  // The browser resumes a dropped connection by itself, but gives up on an error such as a 503.
  events.onerror = () => {
    if (events.readyState === EventSource.CLOSED) setTimeout(() => subscribe(after), 5000);
  };
}

subscribe("start");
