const darkScheme = matchMedia("(prefers-color-scheme: dark)");
const applyTheme = () => document.documentElement.classList.toggle("dark-mode", darkScheme.matches);
darkScheme.addEventListener("change", applyTheme);
applyTheme();

SwaggerUIBundle({
  url: "openapi.json",
  // The schema's paths start at the root, but a proxy may serve them under a prefix.
  requestInterceptor(request) {
    const baseUrl = new URL(".", location).href;
    if (!request.url.startsWith(baseUrl)) request.url = request.url.replace(`${location.origin}/`, baseUrl);
    return request;
  },
  dom_id: "#viewer",
  validatorUrl: null, // The default sends the schema to an external host.
  tryItOutEnabled: true,
  defaultModelsExpandDepth: 0,
});
