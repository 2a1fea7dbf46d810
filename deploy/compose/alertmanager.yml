templates: [onset.tmpl]

route:
  receiver: team
  group_by: [alertname, network]
  routes:
    # One notification for each of onset's incidents, and another at once if it becomes critical.
    - matchers: ['incident != ""']
      group_by: [incident, severity]

# Alerts show at http://localhost:9093. Add your email, chat or pager settings to have them sent on, as in:
#   slack_configs:
#     - api_url_file: /etc/alertmanager/slack-url
#       send_resolved: true
#       title: '{{ template "onset.title" . }}'
#       text: '{{ template "onset.text" . }}'
receivers:
  - name: team
